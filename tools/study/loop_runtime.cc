// When XLA replaced its compiled loops with an interpreter of thunks, a back-projection scan became
// 1.07 to 1.6 times slower, while forward projection did not. Was it the interpreter, or did the
// kernel lose its vector code?

#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"

#include "tools/study/studies.h"
#include "weft/core/core.h"

namespace weft::study {
namespace {

using Function = std::function<Tensor(Tensor)>;

// Linear interpolation at one coordinate for each axis of `grid`, which is zero beyond its edges.
Tensor interpolate(const Tensor& grid, const std::vector<Tensor>& at, int axis = 0,
                   const Tensor& offset = Tensor(0)) {
  if (axis == grid.rank()) return take(flatten(grid), offset);
  const Tensor below = floor(at[axis]);
  const auto neighbour = [&](int step) {
    const Tensor index = astype(below, i32) + step, inside = clip(index, 0, grid.dim(axis) - 1);
    return where(index == inside, interpolate(grid, at, axis + 1, offset * grid.dim(axis) + inside),
                 0);
  };
  const Tensor share = at[axis] - below;
  return (1 - share) * neighbour(0) + share * neighbour(1);
}

// A cone beam that circles a cube of `size` voxels a side, seen by size x size pixels.
struct Scanner {
  int64_t size;
  double centre = (size - 1) / 2.0, source = 4.0 * size;

  Tensor axis(const Shape& shape) const { return reshape(arange(size, f32), shape) - centre; }
  static Tensor angles(int64_t views) {
    return arange(views, f32) * (2 * std::numbers::pi / views);
  }

  // What one view adds to each voxel.
  Tensor smear(const Tensor& image, const Tensor& angle) const {
    const Tensor z = axis({size, 1, 1}), y = axis({size, 1}), x = axis({size});
    const Tensor zoom = source / (x * cos(angle) + y * sin(angle) + source);
    return interpolate(image,
                       {z * zoom + centre, (y * cos(angle) - x * sin(angle)) * zoom + centre});
  }

  // The sum along each pixel's ray, sampled once for each voxel of depth.
  Tensor project(const Tensor& volume, const Tensor& angle) const {
    const Tensor depth = axis({size}), spread = (depth + source) / source;
    const Tensor z = axis({size, 1, 1}) * spread, side = axis({size, 1}) * spread;
    const Tensor y = depth * sin(angle) + side * cos(angle);
    const Tensor x = depth * cos(angle) - side * sin(angle);
    return sum(interpolate(volume, {z + centre, y + centre, x + centre}), -1);
  }

  Tensor back_by_scan(const Tensor& images) const {
    const auto add = [&](const Tensor& volume, const std::pair<Tensor, Tensor>& view) {
      return std::pair(volume + smear(view.first, view.second), None());
    };
    return scan(add, zeros({size, size, size}), std::pair(images, angles(images.dim(0)))).first;
  }

  Tensor back_by_while(const Tensor& images) const {
    using State = std::pair<Tensor, Tensor>;
    const auto add = [&](const State& state) {
      const auto& [i, volume] = state;
      return State(i + 1, volume + smear(images[i], angles(images.dim(0))[i]));
    };
    const auto more = [&](const State& state) { return state.first < images.dim(0); };
    return while_loop(more, add, State(scalar(0), zeros({size, size, size}))).second;
  }
};

Variant variant(const Study& study, std::string name, const std::string& flags,
                const Function& function, const Tensor& input) {
  // A loop that is split by lane is one kernel in both runtimes, and would hide the interpreter.
  const Options options = study.options(flags + " --disable=lanes");
  return {std::move(name), [input, f = jit(function, options)] { return std::vector{f(input)}; }};
}

std::vector<Variant> runtimes(const Study& study, const Function& function, const Tensor& input) {
  return {variant(study, "compiled", "--runtime=compiled", function, input),
          variant(study, "thunk", "--runtime=thunk --nothunk_dag", function, input),
          variant(study, "thunk DAG", "--runtime=thunk --thunk_dag", function, input)};
}

// Returns whether the interpreter, and whether the loss of vector code, made it slower.
std::pair<bool, bool> compare_projection(Study& study, const std::string& title, int64_t views,
                                         const Function& function, const Tensor& input,
                                         const Function& by_while = {}) {
  std::vector<Variant> variants = runtimes(study, function, input);
  for (const std::string flags :
       {"--vectorize=llvm", "--vectorize=llvm --noalias_metadata", "--vectorize=off"}) {
    variants.push_back(variant(study, flags, "--runtime=compiled " + flags, function, input));
  }
  if (by_while) variants.push_back(variant(study, "while", "--runtime=compiled", by_while, input));
  const Table& t = study.compare(
      {absl::StrCat(title, ", ", views, " views"), "ms a view", 1e3 / views}, variants);

  const Profile profile;
  variants[1].call();
  const ProfileTimes times = profile.times();
  const Ratio thunk(t["thunk"], t["compiled"]), scalar(t["--vectorize=off"], t["compiled"]);
  const Ratio unaided(t["--vectorize=llvm --noalias_metadata"], t["--vectorize=llvm"]);
  study.conclude(absl::StrCat(
      title, ": against compiled control flow, the interpreter ", thunk.verdict(), ", and spends ",
      format_number(100 * times.between_kernels / (times.forward + times.between_kernels)),
      "% of its time between kernels; as a DAG it ", Ratio(t["thunk DAG"], t["compiled"]).verdict(),
      ". Against explicit vectors, LLVM's vectoriser ",
      Ratio(t["--vectorize=llvm"], t["compiled"]).verdict(), ", and scalar code ", scalar.verdict(),
      ". Taking the alias metadata from LLVM ", unaided.verdict(), ".",
      by_while ? " A while in place of the scan " + Ratio(t["while"], t["compiled"]).verdict() + "."
               : ""));
  return {thunk.is_slower(), scalar.is_slower()};
}

Function repeated(int64_t steps, const Function& body) {
  return [=](const Tensor& x) {
    return fori_loop(0, steps, [&](Tensor, Tensor y) { return body(y); }, x);
  };
}

void find_crossover(Study& study, int64_t size) {
  std::string lost, crossover = "no size tried";
  for (int64_t elements = 1; elements <= 4 * size * size; elements *= 16) {
    const int64_t steps = 64 + 256 * size * size / (elements + 63);
    const std::vector<Variant> variants =
        runtimes(study, repeated(steps, [](const Tensor& x) { return 0.5 * x + 0.25; }),
                 random::uniform(random::key(1), {elements}));
    const Table& t =
        study.compare({absl::StrCat("A loop over x = x / 2 + 1 / 4, f32[", elements, "]"),
                       "ns a step", 1e9 / steps},
                      variants);
    const Ratio thunk(t["thunk"], t["compiled"]);
    absl::StrAppend(&lost, lost.empty() ? "" : ", ", format_number(thunk.median()), " at ",
                    elements);
    if (thunk.is_slower()) crossover = absl::StrCat("a body of ", elements, " elements");
    if (elements > 1) continue;
    const Profile profile;
    variants[1].call();
    const double thunks = 1.0 * profile.times().launches / steps;
    study.conclude(absl::StrCat(
        "On one scalar, a thunk and its kernel take ", format_number(t["thunk"].median() / thunks),
        " ns in sequence, and ", format_number(t["thunk DAG"].median() / thunks), " ns in a DAG."));
  }
  study.conclude(
      absl::StrCat("The interpreter's time over compiled code's, by elements in the body: ", lost,
                   ". It is clearly slower up to ", crossover, "."));
}

void compare_matmuls(Study& study, int64_t rows, int64_t width, int64_t steps) {
  const Tensor w = random::normal(random::key(2), {width, width}) / std::sqrt(4.0 * width);
  const Tensor h = random::normal(random::key(3), {rows, width});
  const Function loop = repeated(steps, [&](const Tensor& x) { return tanh(matmul(x, w) + h); });
  const std::string shape = absl::StrCat(rows, "x", width, "x", width);
  const Table& t =
      study.compare({"A loop over a " + shape + " matmul and tanh", "us a step", 1e6 / steps},
                    {variant(study, "compiled", "--runtime=compiled --noonednn", loop, h),
                     variant(study, "thunk", "--runtime=thunk --noonednn", loop, h),
                     variant(study, "compiled, oneDNN", "--runtime=compiled --onednn", loop, h),
                     variant(study, "thunk, oneDNN", "--runtime=thunk --onednn", loop, h)});
  study.conclude(absl::StrCat("With a ", shape, " matmul as the body, the interpreter ",
                              Ratio(t["thunk"], t["compiled"]).verdict(), ", and oneDNN ",
                              Ratio(t["compiled, oneDNN"], t["compiled"]).verdict(), "."));
}

// A GPU has the same question in another form: who decides whether the loop goes on?
void compare_drivers(Study& study, const Comparison& comparison, const Function& function,
                     const Tensor& input) {
  std::vector<Variant> variants;
  for (const auto& [name, flags] :
       {std::pair("a loop in a graph", "--cuda_graphs --disable=lanes,inline-loops"),
        {"a host loop over graphs", "--cuda_graphs --disable=lanes,inline-loops,device-loops"},
        {"a host loop over kernels", "--nocuda_graphs --disable=lanes,inline-loops"},
        {"one kernel for a loop that fits", "--cuda_graphs --disable="}}) {
    variants.push_back(
        {name, [input, f = jit(function, study.options(flags))] { return std::vector{f(input)}; }});
  }
  const Table& t = study.compare(comparison, variants);
  std::string finding = absl::StrCat(comparison.title, ": against ", t.rows[0].name);
  for (const Row& row : std::span(t.rows).subspan(1)) {
    absl::StrAppend(&finding, &row == &t.rows[1] ? ", " : "; ", row.name, " ",
                    Ratio(row, t.rows[0]).verdict());
  }
  study.conclude(finding + ".");
}

void study_gpu_loops(Study& study, const Scanner& scanner, int64_t views) {
  const int64_t size = scanner.size, steps = 8 * size;
  compare_drivers(
      study, {absl::StrCat("Back-projection, ", views, " views"), "ms a view", 1e3 / views},
      [&](const Tensor& x) { return scanner.back_by_scan(x); },
      random::uniform(random::key(0), {views, size, size}));
  const auto step = [](const Tensor& x) { return x + 1; };
  const Tensor start = zeros({size * size});
  compare_drivers(study, {"A counted loop over x = x + 1", "us a step", 1e6 / steps},
                  repeated(steps, step), start);
  const auto until_large = [&](const Tensor& x) {
    return while_loop([&](const Tensor& y) { return min(y) < steps; }, step, x);
  };
  compare_drivers(study, {"The same, until every x is large", "us a step", 1e6 / steps},
                  until_large, start);
}

}  // namespace

void loop_runtime(Study& study, int64_t size) {
  // Every view costs the same, so a few stand for a whole turn.
  constexpr int64_t kBackViews = 32, kForwardViews = 4;
  const Scanner scanner{size};
  if (study.is_on_gpu()) return study_gpu_loops(study, scanner, kBackViews);
  study.describe("every variant", "--disable=lanes");
  const auto [interpreter, kernel] = compare_projection(
      study, "Back-projection", kBackViews,
      [&](const Tensor& x) { return scanner.back_by_scan(x); },
      random::uniform(random::key(0), {kBackViews, size, size}),
      [&](const Tensor& x) { return scanner.back_by_while(x); });
  const auto forward = [&](const Tensor& volume) {
    return map([&](const Tensor& angle) { return scanner.project(volume, angle); },
               Scanner::angles(kForwardViews) + 0.3);
  };
  compare_projection(study, "Forward projection", kForwardViews, forward,
                     random::uniform(random::key(0), {size, size, size}));
  find_crossover(study, size);
  compare_matmuls(study, 4, 16, 16 * size);
  compare_matmuls(study, size, 2 * size, 16);
  constexpr const char* kAnswers[2][2] = {
      {"neither the interpreter nor the loss of vector code slows back-projection",
       "the kernel's code can slow back-projection, and the interpreter does not"},
      {"the interpreter slows back-projection, and the loss of vector code does not",
       "both the interpreter and the kernel's code can slow back-projection"}};
  study.conclude(
      absl::StrCat("On this machine and at this size, ", kAnswers[interpreter][kernel], "."));
}

}  // namespace weft::study
