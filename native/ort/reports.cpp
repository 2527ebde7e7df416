#include "ort/reports.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"

namespace treeop {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<const Report*> reports;
};

Registry& registry() {
  // Never destroyed: a host may drop a session while the process exits.
  static auto* const instance = new Registry;
  return *instance;
}

std::string json_string(const std::string& text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || c == '"' || c == '\\') {
      json += {'\\', 'u', '0', '0', kDigits[byte >> 4], kDigits[byte & 15]};
    } else {
      json += c;
    }
  }
  return json + '"';
}

void append_item(std::string& list, const std::string& item) {
  list += list.empty() ? item : "," + item;
}

}  // namespace

Report::Report(std::string tag, std::string node, const char* op, const Evaluator& evaluator)
    : tag_(std::move(tag)), node_(std::move(node)), op_(op), evaluator_(evaluator) {
  const std::scoped_lock lock(registry().mutex);
  registry().reports.push_back(this);
}

Report::~Report() {
  const std::scoped_lock lock(registry().mutex);
  auto& reports = registry().reports;
  reports.erase(std::find(reports.begin(), reports.end(), this));
}

std::string Report::describe_all(const std::string& tag) {
  const std::scoped_lock lock(registry().mutex);
  std::string list;
  for (const Report* report : registry().reports) {
    if (report->tag_ == tag) append_item(list, report->describe());
  }
  return "[" + list + "]";
}

std::string Report::describe() const {
  const size_t trees = evaluator_.scoring().trees;
  std::string engines;
  std::string used;
  for (const auto& [engine, name] : kEngineNames) {
    const size_t own = evaluator_.plan().trees_on.at(static_cast<size_t>(engine));
    if (own != 0) append_item(engines, concat(json_string(name), ":", own));
    if (evaluator_.has_used(engine)) append_item(used, json_string(name));
  }
  return concat(R"({"node":)", json_string(node_), R"(,"operator":")", op_, R"(","isa":")",
                evaluator_.isa_name(), R"(","trees":)", trees, R"(,"table_bytes":)",
                evaluator_.plan().bytes(), R"(,"engines":{)", engines, R"(},"calls":)",
                calls_.load(), R"(,"engines_used":[)", used, "]}");
}

}  // namespace treeop
