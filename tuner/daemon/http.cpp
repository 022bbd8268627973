#include "tuner/daemon/http.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "tuner/daemon/sockets.h"

namespace ks {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using namespace std::chrono_literals;

using Protocol = asio::generic::stream_protocol;
using Connection = beast::basic_stream<Protocol>;
using Error = beast::error_code;
// One type for every continuation, so that each of Beast's operations is compiled once.
using Then = std::function<void(Error, std::size_t)>;

constexpr int kThreads = 4;
constexpr std::size_t kMostConnections = 128;
// When there are that many, one that has kept us waiting for this long makes room for a new one.
constexpr auto kIdleGrace = 200ms;
constexpr auto kMessageGrace = 2s;
constexpr auto kHeaderTime = 10s;
constexpr auto kMessageTime = 60s;
constexpr auto kFarewellTime = 5s;
constexpr std::size_t kMostResponseBytes = std::size_t{64} << 20;

// The socket exists already, so its family is not needed.
const Protocol kAnyStream(AF_UNSPEC, 0);

using Clock = std::chrono::steady_clock;

class Session;

// The open connections, each with the time from which it may be closed to make room. Thread-safe.
class Seats {
 public:
  void hold(const std::shared_ptr<Session>& session, Clock::time_point until) {
    const std::lock_guard lock(mutex_);
    seats_[session.get()] = {session, until};
  }

  void leave(const Session* session) {
    const std::lock_guard lock(mutex_);
    seats_.erase(session);
  }

  bool make_room();  // Returns whether there is room for one more.

 private:
  struct Seat {
    std::weak_ptr<Session> session;
    Clock::time_point held_until;
  };

  std::mutex mutex_;
  std::map<const Session*, Seat> seats_;
};

struct Site {
  HttpHandler handler;
  std::size_t most_body_bytes = 0;
  Seats seats;
};

// One connection. It lives while one of its operations is pending.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Protocol::socket socket, Site& site) : connection_(std::move(socket)), site_(site) {
    parser_.body_limit(site.most_body_bytes);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { site_.seats.leave(this); }

  void start() {
    wait_for_client(kHeaderTime, kIdleGrace);
    http::async_read_header(connection_, buffer_, parser_, then(&Session::screen));
  }

  void close() {
    asio::post(connection_.get_executor(),
               [self = shared_from_this()] { self->connection_.close(); });
  }

 private:
  void wait_for_client(Clock::duration limit, Clock::duration grace) {
    connection_.expires_after(limit);
    site_.seats.hold(shared_from_this(), Clock::now() + grace);
  }

  Then then(void (Session::*step)()) {
    return [self = shared_from_this(), step](Error error, std::size_t) {
      error ? self->fail(error) : std::invoke(step, *self);
    };
  }

  void screen() {
    const auto& header = parser_.get();
    request_ = {std::string(header.method_string()), std::string(header.target()),
                std::string(header[http::field::authorization])};
    if (const auto refusal = site_.handler.screen ? site_.handler.screen(request_) : std::nullopt) {
      return respond(*refusal);
    }
    wait_for_client(kMessageTime, kMessageGrace);
    if (!beast::iequals(header[http::field::expect], "100-continue")) return read_body();
    response_.result(http::status::continue_);
    http::async_write(connection_, response_, then(&Session::read_body));
  }

  void read_body() { http::async_read(connection_, buffer_, parser_, then(&Session::answer)); }

  void answer() {
    site_.seats.hold(shared_from_this(), Clock::time_point::max());
    request_.body = std::move(parser_.get().body());
    respond(site_.handler.answer(request_));
  }

  void fail(Error error) {
    const bool is_of_http = error.category() == make_error_code(http::error::bad_method).category();
    if (has_responded_ || !is_of_http || error == http::error::end_of_stream) return;
    const auto& refuse = site_.handler.refuse;
    if (error == http::error::body_limit) {
      respond(refuse(413, fmt::format("a body may have at most {} bytes", site_.most_body_bytes)));
    } else if (error == http::error::header_limit) {
      respond(refuse(431, "the request's header is too large"));
    } else {
      respond(refuse(400, "the request is not HTTP: " + error.message()));
    }
  }

  void respond(const HttpResponse& response) {
    has_responded_ = true;
    response_.result(response.status);
    response_.set(http::field::content_type, response.content_type);
    if (response.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    response_.keep_alive(false);
    response_.body() = response.body;
    response_.prepare_payload();
    wait_for_client(kMessageTime, kMessageGrace);
    http::async_write(connection_, response_, then(&Session::finish));
  }

  // To close with input unread would reset the connection, and the client might lose the response.
  void finish() {
    ::shutdown(connection_.socket().native_handle(), SHUT_WR);
    wait_for_client(kFarewellTime, kIdleGrace);
    discard_input();
  }

  void discard_input() {
    buffer_.clear();
    connection_.async_read_some(buffer_.prepare(1 << 16), then(&Session::discard_input));
  }

  Connection connection_;
  Site& site_;
  beast::flat_buffer buffer_{1 << 17};
  http::request_parser<http::string_body> parser_;
  HttpRequest request_;
  http::response<http::string_body> response_;
  bool has_responded_ = false;
};

bool Seats::make_room() {
  std::shared_ptr<Session> evicted;  // Its destructor takes the lock.
  const std::lock_guard lock(mutex_);
  if (seats_.size() < kMostConnections) return true;
  const auto idlest =
      std::ranges::min_element(seats_, {}, [](const auto& seat) { return seat.second.held_until; });
  if (idlest->second.held_until > Clock::now()) return false;
  evicted = idlest->second.session.lock();
  seats_.erase(idlest);
  if (evicted) evicted->close();
  return true;
}

}  // namespace

struct HttpServer::State {
  void accept() {
    acceptor.async_accept(asio::any_io_executor(asio::make_strand(context)),
                          [this](Error error, Protocol::socket socket) {
                            if (!error) {
                              fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
                              std::make_shared<Session>(std::move(socket), site)->start();
                            }
                            error ? accept_later() : accept_if_room();
                          });
  }

  // Meanwhile, clients wait in the system's queue.
  void accept_if_room() { site.seats.make_room() ? accept() : accept_later(); }
  void accept_later() {
    pause.expires_after(50ms);
    pause.async_wait([this](Error) { accept_if_room(); });
  }

  Site site;
  asio::io_context context;
  asio::basic_socket_acceptor<Protocol> acceptor{context};
  asio::steady_timer pause{context};
  std::vector<std::jthread> threads;
};

HttpServer::HttpServer(OwnedFile socket, HttpHandler handler, std::size_t most_body_bytes)
    : state_(std::make_unique<State>()) {
  state_->site.handler = std::move(handler);
  state_->site.most_body_bytes = most_body_bytes;
  state_->acceptor.assign(kAnyStream, socket.release());
  state_->accept();
  for (int i = 0; i < kThreads; ++i)
    state_->threads.emplace_back([this] { state_->context.run(); });
}

HttpServer::~HttpServer() {
  state_->context.stop();
  state_->threads.clear();
}

HttpResponse send_request(const std::string& url, const HttpRequest& request) {
  http::request<http::string_body> message;
  message.method_string(request.method);
  message.target(request.target);
  message.set(http::field::host, authority_of(url));
  if (!request.authorization.empty()) {
    message.set(http::field::authorization, request.authorization);
  }
  message.body() = request.body;
  message.prepare_payload();

  asio::io_context context;
  Connection connection(context);
  connection.socket().assign(kAnyStream, connect_to(url).release());
  beast::flat_buffer buffer(1 << 17);
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMostResponseBytes);

  // Only asynchronous operations can time out. A refusal may come although the write failed.
  Error failure;
  const Then record = [&](Error error, std::size_t) { failure = error; };
  connection.expires_after(kMessageTime);
  http::async_write(connection, message, Then([&](Error, std::size_t) {
                      http::async_read(connection, buffer, parser, Then(record));
                    }));
  context.run();
  if (failure)
    throw std::runtime_error(fmt::format("no answer from {}: {}", url, failure.message()));
  return {static_cast<int>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace ks
