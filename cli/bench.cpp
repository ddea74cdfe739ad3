#include <algorithm>
#include <cmath>
#include <deque>

#include "cli/bench_report.h"
#include "cli/selection.h"
#include "harness/base/files.h"
#include "harness/base/install.h"
#include "harness/campaign/stated_layouts.h"
#include "properties/workloads.h"

namespace lastbit::cli {
namespace {

// Timing needs the device in this process, so no worker stands in between.
void add_plugin_timer(const std::string& path, const std::string& subject, std::deque<Timer>& timers) try {
  timers.emplace_back(choose_subject(load_subjects(path), subject), path);
} catch (const Error& error) {
  fail("{}: {}", path, error.what());
}

void add_backend_timer(const std::string& backend, std::deque<Timer>& timers) {
  std::vector<std::string> reasons;
  for (const std::string gpu : {"cuda", "hip"}) {
    if (!backend.empty() && backend != gpu) continue;
    try {
      timers.emplace_back(*load_subjects(backend_library(gpu)).front(), "");
      return;
    } catch (const Error& error) {
      reasons.push_back(text("{}: {}", gpu, error.what()));
    }
  }
  if (reasons.empty())
    fail("bench needs a backend that runs on a GPU (cuda or hip), and has only {}", backend);
  fail("bench needs a backend that runs on a GPU, and none can run here. {}", join(reasons, "; "));
}

// The main subject, and then those beside it.
std::deque<Timer> open_timers(const Options& options) {
  if (options.backends.size() > 1) fail("bench takes one backend");
  const std::string backend = options.backends.empty() ? "" : options.backends.front();
  std::deque<Timer> timers;
  options.plugin.empty() ? add_backend_timer(backend, timers)
                         : add_plugin_timer(options.plugin, backend, timers);
  for (const std::string& path : options.beside) add_plugin_timer(path, "", timers);
  return timers;
}

// The operands of one command line, or of one line of --calls.
struct BenchRequest {
  BenchRequest(Options options, const std::vector<std::string>& words) {
    options.words.clear();
    for (const std::string& word : words) (is_placement(word) ? placements : options.words).push_back(word);
    if (options.drawn) {
      selection = select(options);
    } else {
      selection = {.spaces = {select_one(options, "bench")}, .ops_were_named = true};
      require_shape(selection.spaces.front());
    }
  }

  static void require_shape(const Space& space) {
    const std::vector<std::string> extents = tiled_extents(space.simplest());
    for (const std::string& name : extents) {
      if (space.is_free(space.op->index_of(name)))
        fail("bench needs a shape, as in {}=7168, or --drawn N", join(extents, "=4096 "));
    }
  }

  // Keeps the ops that the main subject can be timed on. Throws for one that was named, or if none is left.
  void fit_to(const std::deque<Timer>& timers, bool is_drawn) {
    const SubjectInfo& subject = timers.front().info();
    std::erase_if(selection.spaces, [&](const Space& space) {
      const std::string& op = space.op->name;
      std::string obstacle;
      if (is_drawn && !workload_of(op).is_bound_by_memory)
        obstacle =
            text("--drawn compares with a copy, and {} is limited by arithmetic. Give a shape instead", op);
      if (!subject.implements(op)) obstacle = text("{} does not implement {}", subject.name, op);
      if (!obstacle.empty() && selection.ops_were_named) throw Error(obstacle);
      return !obstacle.empty();
    });
    if (selection.spaces.empty()) fail("{} implements no op that --drawn can time here", subject.name);
    for (Space& space : selection.spaces) {
      for (const Timer& timer : timers) {
        require_takes_layouts(space, timer.info());
        space.user_kernel |= is_drawn && !timer.info().all_parameters;
        space.takes_additions &= !is_drawn || timer.info().added_parameters;
      }
    }
  }

  std::vector<BenchCall> calls(const Options& options) const {
    const std::vector<Space>& spaces = selection.spaces;
    std::vector<BenchCall> all;
    // The ops take turns, so that a run that --time cuts short has them all.
    for (int64_t i = 0; i < options.drawn.value_or(0); ++i) {
      const Space& space = spaces[i % std::ssize(spaces)];
      all.push_back(drawn_call(space, workload_of(space.op->name), options.seed, i / std::ssize(spaces)));
    }
    if (!options.drawn) {
      for (const Params& params : spaces.front().combinations())
        all.push_back(named_call(spaces.front(), workload_of(params.op().name), params));
    }
    for (BenchCall& call : all) {
      for (const std::string& word : placements) place(word, call.test);
      if (call.bytes() < 32)
        fail("the tensors hold {} bytes, which is too few to time. Give larger extents", call.bytes());
    }
    return all;
  }

  Selection selection;
  std::vector<std::string> placements;
};

std::vector<BenchRequest> read_requests(const Options& options) {
  if (options.calls.empty()) return {{options, options.words}};
  const InputFile file(options.calls);
  std::vector<BenchRequest> requests;
  int number = 0;
  for (const std::string& line : split(file.read_text(0, file.size()), '\n')) {
    ++number;
    std::vector<std::string> words = words_of(line.substr(0, line.find('#')));
    if (words.empty()) continue;
    words.insert(words.end(), options.words.begin(), options.words.end());
    try {
      requests.emplace_back(options, words);
    } catch (const Error& error) {
      fail("{}, line {}: {}", options.calls, number, error.what());
    }
  }
  if (requests.empty()) fail("{} names no call", options.calls);
  return requests;
}

Status status_of_rows(const std::vector<Measurement>& rows, bool is_drawn) {
  if (std::ranges::any_of(rows, [](const Measurement& row) { return row.failure.has_value(); }))
    return Status::finding;
  // A kernel may turn down some of what is drawn for it.
  const auto is_in_order = [&](const Measurement& row) {
    return row.has_time() || (is_drawn && row.outcome.status == Outcome::Status::unsupported);
  };
  return std::ranges::any_of(rows, &Measurement::has_time) && std::ranges::all_of(rows, is_in_order)
             ? Status::passed
             : Status::not_run;
}

}  // namespace

Status bench_command(const Options& options) {
  std::vector<BenchRequest> requests = read_requests(options);
  if (!options.json.empty()) require_writable(options.json);
  std::deque<Timer> timers = open_timers(options);
  std::vector<BenchJob> jobs;
  for (BenchRequest& request : requests) {
    request.fit_to(timers, options.drawn.has_value());
    for (const BenchCall& call : request.calls(options)) {
      for (Timer& timer : timers) {
        if (timer.info().implements(call.test.op().name)) jobs.push_back({call, &timer});
      }
    }
  }

  std::vector<Measurement> rows;
  const auto report = [&] {
    if (rows.empty()) return;
    for (const Timer& timer : timers) {
      if (options.drawn)
        print((&timer == &timers.front() ? "" : "\n") + describe_drawn(rows, timer, options));
    }
    if (!options.json.empty()) write_file(options.json, bench_json(rows, timers.front(), options));
  };
  try {
    measure(jobs, options.seconds.value_or(INFINITY), [&](Measurement row) {
      if (!options.drawn) print(describe_measurement(row, options));
      rows.push_back(std::move(row));
    });
  } catch (const Error&) {
    report();
    throw;
  }
  report();
  return status_of_rows(rows, options.drawn.has_value());
}

}  // namespace lastbit::cli
