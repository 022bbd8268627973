// Entry points for streams, events and capture.
#include <utility>

#include "sim/driver/graph.h"

namespace ks::sim {
namespace {

struct Event : Object {
  static constexpr const char* kName = "event";

  bool is_timed = true;
  Marker marker;                 // of the latest record outside a capture
  std::shared_ptr<double> time;  // set when the stream gets there
  CapturePoint captured;         // if the latest record was inside one
};

// Waiting for the legacy stream waits for the blocking streams too.
Marker end_for_host(Stream& stream, std::string_view action) {
  if (Capture* capture = stream.capture()) capture->invalidate(Status::CaptureUnsupported, action);
  if (stream.kind() == Stream::Legacy) stream.submit(nullptr);
  return stream.end();
}

Marker marker_for_host(const Event& event) {
  event.owner->check_healthy();
  if (const auto& capture = event.captured.capture) {
    capture->invalidate(Status::CapturedEvent, "waiting on the host for a captured event");
  }
  return event.marker;
}

bool is_reached(const Marker& marker) {
  return !marker.stream || marker.stream->done() >= marker.count;
}

void wait_on_host(const Marker& marker) {
  if (marker.stream) marker.stream->synchronize(marker.count);
}

// The first poll of pending work says "not ready" but lets it run, so that polling loops end.
Status poll(const std::function<bool(Driver&)>& was_ready) {
  bool ready = false;
  const Status status = api([&](Driver& driver) { ready = was_ready(driver); });
  return status == Status::Success && !ready ? Status::NotReady : status;
}

CaptureMode to_capture_mode(int mode) {
  require(mode >= 0 && mode <= static_cast<int>(CaptureMode::Relaxed), Status::InvalidValue,
          {"there is no capture mode ", mode});
  return static_cast<CaptureMode>(mode);
}

}  // namespace

KS_DRIVER_API cuStreamCreate(Handle* stream, unsigned flags) {
  return api([&](Driver& driver) {
    require(flags <= 1, Status::InvalidValue, {"unknown stream flags"});
    out(stream) = driver.add(
        driver.current().create_stream(flags == 1 ? Stream::NonBlocking : Stream::Blocking));
  });
}

KS_DRIVER_API cuStreamCreateWithPriority(Handle* stream, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

KS_DRIVER_API cuStreamDestroy_v2(Handle handle) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.get<Stream>(handle);
    driver.remove(handle);
    if (stream->capture() != nullptr) stream->abandon_capture();
  });
}

KS_DRIVER_API cuStreamGetCtx(Handle stream, Handle* context) {
  return api([&](Driver& driver) { out(context) = driver.stream(stream)->owner->handle; });
}

KS_DRIVER_API cuStreamSynchronize(Handle stream) {
  return api([&](Driver& driver) {
    const Marker end = end_for_host(*driver.stream(stream), "cuStreamSynchronize");
    driver.forbid_during_capture("cuStreamSynchronize");
    wait_on_host(end);
  });
}

KS_DRIVER_API cuStreamQuery(Handle handle) {
  return poll([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(handle);
    const bool idle = stream->is_idle();
    wait_on_host(end_for_host(*stream, "cuStreamQuery"));
    return idle;
  });
}

KS_DRIVER_API cuStreamWaitEvent(Handle stream, Handle handle, unsigned /*flags*/) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Event> event = driver.get<Event>(handle);
    const std::shared_ptr<Stream> waiter = driver.stream(stream);
    if (event->captured.capture) {
      waiter->join_capture(event->captured);
    } else if (event->marker.stream) {
      waiter->wait_for(event->marker);
    }
  });
}

KS_DRIVER_API cuLaunchHostFunc(Handle stream, void (*function)(void*), void* argument) {
  return api([&](Driver& driver) {
    require(function != nullptr, Status::InvalidValue, {"the host function is null"});
    driver.stream(stream)->submit([function, argument] {
      function(argument);
      return 0.0;
    });
  });
}

KS_DRIVER_API cuEventCreate(Handle* handle, unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  return api([&](Driver& driver) {
    auto event = std::make_shared<Event>();
    event->owner = &driver.current();
    event->is_timed = (flags & kDisableTiming) == 0;
    out(handle) = driver.add(std::move(event));
  });
}

KS_DRIVER_API cuEventDestroy_v2(Handle event) {
  return api([&](Driver& driver) {
    driver.get<Event>(event);
    driver.remove(event);
  });
}

KS_DRIVER_API cuEventRecord(Handle handle, Handle stream_handle) {
  return api([&](Driver& driver) {
    Event& event = *driver.get<Event>(handle);
    Stream& stream = *driver.stream(stream_handle);
    require(event.owner == stream.owner, Status::InvalidHandle,
            {"the event and the stream belong to different contexts"});
    event.captured = stream.capture_point();
    if (stream.capture() != nullptr) return;
    event.time = std::make_shared<double>();
    stream.submit([time = event.time, &stream] {
      *time = stream.clock();
      return 0.0;
    });
    event.marker = stream.end();
  });
}

KS_DRIVER_API cuEventSynchronize(Handle event) {
  return api([&](Driver& driver) {
    const Marker marker = marker_for_host(*driver.get<Event>(event));
    driver.forbid_during_capture("cuEventSynchronize");
    wait_on_host(marker);
  });
}

KS_DRIVER_API cuEventQuery(Handle event) {
  return poll([&](Driver& driver) {
    const Marker marker = marker_for_host(*driver.get<Event>(event));
    driver.forbid_during_capture("cuEventQuery");
    const bool reached = is_reached(marker);
    wait_on_host(marker);
    return reached;
  });
}

KS_DRIVER_API cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return api([&](Driver& driver) {
    const auto time_of = [&](Handle handle) {
      const Event& event = *driver.get<Event>(handle);
      const Marker marker = marker_for_host(event);
      require(event.is_timed && event.time, Status::InvalidHandle,
              {"an event is untimed or was never recorded"});
      require(is_reached(marker), Status::NotReady, {"an event has not been waited for"});
      return *event.time;
    };
    out(milliseconds) = static_cast<float>((time_of(end) - time_of(start)) * 1e3);
  });
}

KS_DRIVER_API cuEventElapsedTime_v2(float* milliseconds, Handle start, Handle end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

KS_DRIVER_API cuStreamBeginCapture_v2(Handle stream, int mode) {
  return api([&](Driver& driver) { driver.stream(stream)->begin_capture(to_capture_mode(mode)); });
}

KS_DRIVER_API cuStreamEndCapture(Handle stream, Handle* handle) {
  return api([&](Driver& driver) {
    out(handle) = Handle::Null;
    auto graph = std::make_shared<Graph>();
    graph->owner = driver.stream(stream)->owner;
    for (Work& work : driver.stream(stream)->end_capture()) {
      const size_t earlier = graph->nodes.size();
      graph->nodes.push_back({[work = std::move(work)](std::vector<InUse>&) { return work(); }});
      if (earlier > 0) graph->nodes.back().after = {earlier - 1};
    }
    *handle = driver.add(std::move(graph));
  });
}

KS_DRIVER_API cuStreamIsCapturing(Handle handle, int* status) {
  enum { None, Active, Invalidated };
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(handle);
    for (const auto& other : stream->owner->streams()) {
      require(stream->kind() != Stream::Legacy || other->kind() != Stream::Blocking ||
                  other->capture() == nullptr,
              Status::CaptureImplicit,
              {"the legacy stream is unusable while a blocking stream is capturing"});
    }
    const Capture* capture = stream->capture();
    out(status) = capture == nullptr                ? None
                  : capture->invalidated_by.empty() ? Active
                                                    : Invalidated;
  });
}

KS_DRIVER_API cuThreadExchangeStreamCaptureMode(int* mode) {
  return api([&](Driver&) {
    *mode = static_cast<int>(std::exchange(this_thread().capture_mode, to_capture_mode(out(mode))));
  });
}

}  // namespace ks::sim
