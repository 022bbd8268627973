#pragma once

// HTTP, with one request on each connection. Only http.cpp includes Boost.Beast, which is slow to
// compile.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tuner/measure/owned_file.h"

namespace ks {

struct HttpRequest {
  std::string method;
  std::string target;         // The path and the query.
  std::string authorization;  // That header.
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
};

// What a server asks of its owner, on several threads at once. None of them throws.
struct HttpHandler {
  // Sees a request before its body is read, and may refuse it. May be null.
  std::function<std::optional<HttpResponse>(const HttpRequest&)> screen;
  std::function<HttpResponse(const HttpRequest&)> answer;
  // Words the refusal of a request that is malformed or too large.
  std::function<HttpResponse(int status, const std::string& reason)> refuse;
};

// Serves a listening socket, on threads of its own, until it is destroyed.
class HttpServer {
 public:
  HttpServer(OwnedFile socket, HttpHandler handler, std::size_t most_body_bytes);
  ~HttpServer();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// `url` is as connect_to() takes it. Throws std::runtime_error if no response comes.
HttpResponse send_request(const std::string& url, const HttpRequest& request);

}  // namespace ks
