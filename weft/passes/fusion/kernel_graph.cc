#include "weft/passes/fusion/kernel_graph.h"

#include <numeric>

#include "mlir/Transforms/RegionUtils.h"

#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/fusion/library_matmul.h"
#include "weft/passes/fusion/recompute.h"
#include "weft/passes/fusion/stages.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// LLVM's time grows faster than a function does.
constexpr size_t kMaxRoots = 96;
constexpr int64_t kMaxCodeSize = 1500;
// The search for a cycle gives up, and refuses the merge, after this many nodes. That keeps the
// pass linear, and costs only merges between roots that are far apart.
constexpr size_t kMaxVisited = 128;
// A merge that would close a cycle can become possible once the nodes between have joined one end.
constexpr int kRounds = 3;

struct Edge {
  int64_t tiles = 0;  // Zero is the unit of gcd.
  bool identity = true;
  bool mergeable = true;

  void include(const Edge& other) {
    *this = {std::gcd(tiles, other.tiles), identity && other.identity,
             mergeable && other.mergeable};
  }
};

constexpr Edge kOrderOnly{.mergeable = false};

int64_t code_size_with_inputs(Operation* op, IsInlined is_inlined) {
  int64_t size = code_size_of(op);
  for_each_input(op, [&](Value input, Access) {
    if (is_inlined(input)) size += code_size_with_inputs(input.getDefiningOp(), is_inlined);
  });
  return size;
}

struct Node {
  std::vector<Operation*> ops;
  bool is_kernel = false;
  bool mergeable = false;
  int order = 0;  // Increases along every edge.
  int merged_into = -1;
  int64_t tiles = 1, work = 0, bytes = 0, code_size = 0;
  int64_t run = 0;  // Its contiguous run, if it is one loop over elements.

  llvm::SmallVector<int64_t, 1> groups;  // Of the roots that accumulate.
  llvm::SmallDenseMap<int, Edge> readers;
  llvm::SmallDenseSet<int> sources;
  llvm::DenseMap<Operation*, const char*> apart;
};

class KernelGraph {
 public:
  KernelGraph(const FusionRoots& roots, const Options& options, const Target& target)
      : roots_(roots),
        options_(options),
        target_(target),
        merges_rows_(is_enabled(options, "rows")) {
    for (Operation& op : roots.block->without_terminator()) {
      if (roots.roots.contains(&op)) {
        add_root(&op);
      } else if (!is_fusible(&op) || roots.aliases.contains(&op)) {
        add_other(&op);
      }
    }
  }

  // Takes the finest merges first: they cost the least cache and parallelism. Among equals it goes
  // backwards, so that what only a later kernel needs is computed there.
  void merge_all() {
    std::ranges::sort(candidates_, {}, [](const Candidate& c) {
      return std::tuple(c.tile_bytes, -c.reader, -c.source);
    });
    for (int round = 0; round < kRounds; ++round) {
      for (const Candidate& candidate : candidates_) {
        const int source = find(candidate.source), reader = find(candidate.reader);
        if (source != reader && !obstacle(source, reader) && reorder(source, reader)) {
          merge(source, reader);
        }
      }
    }
  }

  // A kernel that is still one loop over a large matmul's result runs on each tile of it instead.
  void attach_epilogues() {
    for (const Candidate& candidate : candidates_) {
      const int source = find(candidate.source), reader = find(candidate.reader);
      const Node &matmul = nodes_[source], &loop = nodes_[reader];
      auto dot = dyn_cast<stablehlo::DotGeneralOp>(matmul.ops[0]);
      const Edge edge = matmul.readers.lookup(reader);
      if (dot && MatmulLayout(dot).is_large && matmul.ops.size() == 1 && edge.identity &&
          edge.mergeable && loop.mergeable && can_follow(dot, loop) && reorder(source, reader)) {
        merge(source, reader);
      }
    }
  }

  std::vector<Cluster> clusters() {
    if (!options_.dump_to.empty()) explain_edges();
    llvm::erase_if(nodes_, [](const Node& node) { return node.merged_into >= 0; });
    llvm::sort(nodes_, [](const Node& a, const Node& b) { return a.order < b.order; });
    std::vector<Cluster> clusters;
    for (Node& node : nodes_) {
      llvm::sort(node.ops, [&](Operation* a, Operation* b) { return ids_[a] < ids_[b]; });
      clusters.push_back({std::move(node.ops), node.is_kernel, node.tiles, std::move(node.apart)});
    }
    return clusters;
  }

 private:
  struct Candidate {
    int source, reader;
    int64_t tile_bytes;
  };

  bool can_follow(stablehlo::DotGeneralOp dot, const Node& loop) const {
    if (!target_.matmuls.use_library || !dot->hasAttr(kLibraryAttribute))
      return !dot->hasAttr(kLibraryAttribute) && loop.run != 0 &&
             loop.run % MatmulLayout(dot).n == 0;
    return loop.ops.size() == 1 &&
           match_epilogue(loop.ops[0], dot, [&](Value value) { return roots_.is_inlined(value); });
  }

  Node& add_node(Operation* op) {
    ids_[op] = nodes_.size();
    Node& node = nodes_.emplace_back();
    node.ops = {op};
    node.order = ids_[op];
    return node;
  }

  // From a node to the newest one.
  void add_edge(int source, const Edge& edge) {
    nodes_[source].readers[nodes_.size() - 1].include(edge);
    nodes_.back().sources.insert(source);
  }

  void add_dependency(Value value) {
    if (const auto id = ids_.find(value.getDefiningOp()); id != ids_.end())
      add_edge(id->second, kOrderOnly);
  }

  void add_other(Operation* op) {
    add_node(op);
    for (Value operand : op->getOperands()) add_dependency(operand);
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand* use) { add_dependency(use->get()); });
    if (mlir::isMemoryEffectFree(op)) return;
    if (last_effect_ >= 0) add_edge(last_effect_, kOrderOnly);
    last_effect_ = ids_[op];
  }

  void add_root(Operation* op) {
    const auto is_inlined = [&](Value value) { return roots_.is_inlined(value); };
    const RootTraits traits(op, is_inlined);
    Node& node = add_node(op);
    const int id = node.order;
    node.is_kernel = true;
    node.mergeable = !traits.stands_alone() &&
                     (traits.kind != StageKind::matmul || is_enabled(options_, "tiles")) &&
                     (traits.kind != StageKind::accumulate || is_enabled(options_, "column-sums"));
    node.tiles = traits.extent;
    node.work = traits.work;
    node.code_size = code_size_with_inputs(op, is_inlined);
    if (traits.kind == StageKind::update ||
        (traits.kind == StageKind::loop && !isa<stablehlo::ReduceOp>(op)))
      node.run = contiguous_run(op, is_inlined);
    if (traits.groups != 0) node.groups.push_back(traits.groups);
    if (destinations_of(op).empty()) {
      for (Value result : op->getResults()) node.bytes += byte_size(result);
    }
    for (Value destination : destinations_of(op)) {
      add_dependency(destination);
      for (int reader : std::exchange(readers_[strip_reshapes(destination)], {})) {
        add_edge(reader, kOrderOnly);
      }
    }
    for_each_leaf(op, is_inlined, [&](Value leaf, Access access) {
      readers_[strip_reshapes(leaf)].push_back(id);
      Operation* producer = leaf.getDefiningOp();
      if (!roots_.roots.contains(producer) || !destinations_of(producer).empty() ||
          (op->hasAttr(kRecomputedAttribute) && !producer->hasAttr(kRecomputedAttribute))) {
        return add_dependency(leaf);
      }
      // What accumulates is whole only at the end of its group.
      const int source = ids_[producer];
      const auto& groups = nodes_[source].groups;
      const int64_t tiles =
          std::reduce(groups.begin(), groups.end(), access.tiles, std::gcd<int64_t, int64_t>);
      add_edge(source, {tiles, access.identity});
      candidates_.push_back({source, id, byte_size(leaf) / tiles});
    });
  }

  int find(int id) {
    while (nodes_[id].merged_into >= 0) id = nodes_[id].merged_into;
    return id;
  }

  // Why two nodes should stay apart; null if it pays to merge them.
  const char* obstacle(int source, int reader) const {
    const Node &a = nodes_[source], &b = nodes_[reader];
    const Edge edge = a.readers.lookup(reader);
    if (!a.mergeable || !b.mergeable) return why_alone(a, b);
    if (!edge.mergeable)
      return "an update in place must be whole before it is read, and follow every reader";
    if (!edge.identity && !merges_rows_) return "--disable=rows";
    if (a.ops.size() + b.ops.size() > kMaxRoots || a.code_size + b.code_size > kMaxCodeSize)
      return "one kernel would take too long to compile";
    const int64_t tiles = std::gcd(edge.tiles, std::gcd(a.tiles, b.tiles));
    const auto groups = llvm::to_vector(llvm::concat<const int64_t>(a.groups, b.groups));
    const int64_t tasks = independent_tasks(tiles, groups);
    if (tasks == 0)
      return "a sum over rows must be whole first, and the two cut their tiles differently";
    if ((a.bytes + b.bytes) / tiles > target_.tile_bytes) {
      return "the smallest part that the two could share would not fit in the cache";
    }
    if (tasks >= target_.min_parallel_tiles) return nullptr;
    const bool has_threads = target_.grid || !is_in_lanes(a.ops[0]);
    if (has_threads && a.work + b.work >= kParallelWork) {
      // The larger of the two must lose nothing, and the other must be slight or lose nothing too.
      const auto loses = [&](const Node& node) {
        return node.work >= kParallelWork / 8 && tasks < independent_tasks(node.tiles, node.groups);
      };
      if (loses(a) || loses(b))
        return "one kernel would have too few independent tiles for the threads";
    }
    // Outside a loop, a launch saved is worth less than tying many readers to one of them.
    const bool pays = edge.identity || a.readers.size() <= 4 ||
                      !isa<mlir::func::FuncOp>(roots_.block->getParentOp());
    return pays ? nullptr : "its other readers would all have to wait for this one";
  }

  // For two nodes, of which one or both join no others.
  const char* why_alone(const Node& source, const Node& reader) const {
    const auto is_scatter_or_sort = llvm::IsaPred<stablehlo::ScatterOp, stablehlo::SortOp>;
    const auto is_large_matmul = [](Operation* op) {
      auto dot = dyn_cast<stablehlo::DotGeneralOp>(op);
      return dot && MatmulLayout(dot).is_large;
    };
    if (!source.is_kernel || !reader.is_kernel) return "only kernels are fused";
    if (is_scatter_or_sort(source.ops[0]) || is_scatter_or_sort(reader.ops[0])) {
      return "a scatter or a sort is a kernel of its own";
    }
    if (isa<stablehlo::ReduceWindowOp>(source.ops[0]) ||
        isa<stablehlo::ReduceWindowOp>(reader.ops[0]))
      return "a running total is a kernel of its own";
    if (is_attention(source.ops[0]) || is_attention(reader.ops[0]))
      return "attention is a kernel of its own";
    if (is_solver(source.ops[0]) || is_solver(reader.ops[0]))
      return "a factorisation or a solve is a kernel of its own";
    if (llvm::any_of(reader.ops, is_large_matmul)) {
      return "a large matmul's kernel reads its operands from memory";
    }
    if (llvm::none_of(source.ops, is_large_matmul)) return "--disable=tiles or column-sums";
    if (!is_enabled(options_, "epilogues")) return "--disable=epilogues";
    return source.ops.size() > 1 ? "a large matmul takes one epilogue, and this one has its own"
                                 : "only one elementwise loop can be a large matmul's epilogue";
  }

  void explain_edges() {
    for (int reader = 0; reader < std::ssize(nodes_); ++reader) {
      for (int source : nodes_[reader].sources) {
        const char* reason = options_.fusion ? obstacle(source, reader) : "--nofusion";
        if (reason == nullptr) {
          reason = "another kernel must run between the two, or they are too far apart to tell";
        }
        for (Operation* op : nodes_[source].ops) nodes_[reader].apart[op] = reason;
      }
    }
  }

  // The nodes that are ordered between `from` and `to`, and that `from` reaches by `next`. Nothing
  // if one of them leads to `to`, or if there are too many.
  template <typename Next>
  std::optional<llvm::SmallVector<int>> between(int from, int to, Next next) {
    const auto [low, high] = std::minmax(nodes_[from].order, nodes_[to].order);
    llvm::SmallSetVector<int, 8> found;
    found.insert(from);
    for (size_t i = 0; i < found.size(); ++i) {
      for (int id : next(nodes_[found[i]])) {
        if (id == to && i > 0) return std::nullopt;
        if (nodes_[id].order > low && nodes_[id].order < high) found.insert(id);
        if (found.size() > kMaxVisited) return std::nullopt;
      }
    }
    return llvm::SmallVector<int>(found.begin() + 1, found.end());
  }

  // Finds one place in the order for both nodes, as Pearce and Kelly do: what the reader needs
  // moves before it, and what needs the source moves after. False if a longer path joins the two.
  bool reorder(int source, int reader) {
    auto later =
        between(source, reader, [](Node& node) { return llvm::make_first_range(node.readers); });
    if (later && later->empty()) {
      nodes_[source].order = nodes_[reader].order;
      return true;
    }
    auto earlier = between(reader, source, [](Node& node) -> auto& { return node.sources; });
    if (earlier && earlier->empty()) {
      nodes_[reader].order = nodes_[source].order;
      return true;
    }
    if (!later || !earlier) return false;

    const auto by_order = [&](int a, int b) { return nodes_[a].order < nodes_[b].order; };
    llvm::sort(*earlier, by_order);
    llvm::sort(*later, by_order);
    llvm::SmallVector<int> moved = *earlier;
    moved.append({source, reader});
    moved.append(*later);
    auto places = llvm::map_to_vector(moved, [&](int id) { return nodes_[id].order; });
    llvm::sort(places);
    for (auto [id, place] : llvm::zip(moved, places)) nodes_[id].order = place;
    return true;
  }

  void merge(int source, int reader) {
    const int64_t tiles = std::gcd(nodes_[source].readers[reader].tiles,
                                   std::gcd(nodes_[source].tiles, nodes_[reader].tiles));
    const auto is_plain_loop = [&](int id) {
      return nodes_[id].run != 0 && destinations_of(nodes_[id].ops[0]).empty();
    };
    const bool is_one_loop =
        nodes_[source].readers[reader].identity && is_plain_loop(source) && is_plain_loop(reader);
    nodes_[source].readers.erase(reader);
    nodes_[reader].sources.erase(source);
    const auto degree = [&](int id) {
      return nodes_[id].readers.size() + nodes_[id].sources.size();
    };
    const auto [gone_id, kept_id] =
        std::minmax({source, reader}, [&](int a, int b) { return degree(a) < degree(b); });
    Node &kept = nodes_[kept_id], &gone = nodes_[gone_id];
    for (const auto& [id, edge] : gone.readers) {
      kept.readers[id].include(edge);
      nodes_[id].sources.erase(gone_id);
      nodes_[id].sources.insert(kept_id);
    }
    for (int id : gone.sources) {
      const Edge edge = nodes_[id].readers.lookup(gone_id);
      nodes_[id].readers.erase(gone_id);
      nodes_[id].readers[kept_id].include(edge);
      kept.sources.insert(id);
    }
    llvm::append_range(kept.ops, gone.ops);
    llvm::append_range(kept.groups, gone.groups);
    kept.run = is_one_loop ? std::gcd(kept.run, gone.run) : 0;
    kept.mergeable &= gone.mergeable;
    kept.tiles = tiles;
    kept.work += gone.work;
    kept.code_size += gone.code_size;
    kept.bytes += gone.bytes;
    gone = Node();
    gone.merged_into = kept_id;
  }

  const FusionRoots& roots_;
  const Options& options_;
  const Target& target_;
  const bool merges_rows_;
  std::vector<Node> nodes_;
  llvm::DenseMap<Operation*, int> ids_;
  llvm::DenseMap<Value, llvm::SmallVector<int>> readers_;  // So far, of each buffer.
  std::vector<Candidate> candidates_;
  int last_effect_ = -1;
};

}  // namespace

std::vector<Cluster> cluster_roots(const FusionRoots& roots, const Options& options,
                                   const Target& target) {
  KernelGraph graph(roots, options, target);
  if (!options.fusion) return graph.clusters();
  // A generated epilogue can be any loop, so loops grow first. A library's is a single op.
  const bool has_epilogues = is_enabled(options, "epilogues");
  if (has_epilogues && target.matmuls.use_library) graph.attach_epilogues();
  graph.merge_all();
  if (has_epilogues && !target.matmuls.use_library) graph.attach_epilogues();
  return graph.clusters();
}

}  // namespace weft
