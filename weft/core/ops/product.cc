// matmul and einsum.

#include <algorithm>
#include <cctype>
#include <map>

#include "absl/strings/str_split.h"

#include "weft/core/internal/primitives.h"

namespace weft {

using namespace detail;
using primitive::Dims;

namespace {

Tensors to_common_dtype(Tensors tensors) {
  const DType dtype = common_dtype(tensors);
  if (dtype == boolean) fail("is not defined for bool");
  for (Tensor& tensor : tensors) tensor = cast(tensor, dtype);
  return tensors;
}

Tensor with_batch(const Tensor& matrices, Shape batch) {
  batch.insert(batch.end(), matrices.shape().end() - 2, matrices.shape().end());
  return broadcast(matrices, batch);
}

// A tensor with one label for each axis.
struct Term {
  Tensor tensor;
  std::string labels;
};

bool has(const std::string& labels, char label) { return labels.find(label) != labels.npos; }

// The axes that "..." stands for are labelled '\1', '\2' and so on, from the last.
std::string expand_ellipsis(std::string labels, int64_t count) {
  if (const size_t at = labels.find("..."); at != labels.npos) {
    labels.erase(at, 3);
    for (int64_t label = 1; label <= count; ++label) labels.insert(at, 1, static_cast<char>(label));
  }
  return labels;
}

bool is_ellipsis_label(char label) { return label >= 1 && label <= kMaxRank; }

void check_letters(const std::string& labels) {
  for (const unsigned char label : expand_ellipsis(labels, 0)) {
    if (!std::isalpha(label)) fail("'", labels, "' is not letters with at most one '...'");
  }
}

struct Equation {
  std::vector<Term> terms;
  std::string output;
};

Equation parse(std::string text, const Tensors& operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<std::string> inputs = absl::StrSplit(text.substr(0, arrow), ',');
  if (inputs.size() != operands.size()) {
    fail("'", text, "' takes ", inputs.size(), " operands, but ", operands.size(), " were given");
  }
  Equation equation;
  std::map<char, int> counts;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_letters(inputs[i]);
    const int64_t unnamed = operands[i].rank() - std::ssize(expand_ellipsis(inputs[i], 0));
    const std::string labels = expand_ellipsis(inputs[i], unnamed);
    if (labels.size() != operands[i].rank()) {
      fail("'", inputs[i], "' does not suit ", type_string(operands[i]));
    }
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    for (const char label : labels) ++counts[label];
    equation.terms.push_back({operands[i], labels});
  }
  std::string output = arrow == text.npos ? "..." : text.substr(arrow + 2);
  for (const auto& [label, count] : counts) {
    if (arrow == text.npos && count == 1 && !is_ellipsis_label(label)) output += label;
  }
  check_letters(output);
  equation.output = expand_ellipsis(output, ellipsis_rank);
  for (const char label : equation.output) {
    if (!counts.contains(label) || std::ranges::count(equation.output, label) > 1) {
      fail("the output label '", std::string(1, label), "' is repeated, or is in no operand");
    }
  }
  return equation;
}

// Broadcasts axes of size 1, so that each label has one size.
void unify_sizes(std::vector<Term>& terms) {
  std::map<char, int64_t> sizes;
  for (const Term& term : terms) {
    for (int axis = 0; axis < term.tensor.rank(); ++axis) {
      const char label = term.labels[axis];
      const int64_t own = term.tensor.dim(axis);
      int64_t& size = sizes.try_emplace(label, 1).first->second;
      if (size == 1) size = own;
      if (own != 1 && own != size) {
        fail("'", is_ellipsis_label(label) ? "..." : std::string(1, label), "' has the size ", size,
             ", but ", own, " in ", type_string(term.tensor));
      }
    }
  }
  for (Term& term : terms) {
    Shape shape;
    for (const char label : term.labels) shape.push_back(sizes[label]);
    term.tensor = broadcast(term.tensor, shape);
  }
}

// Takes the diagonal of repeated labels, and sums over those that are not `needed`.
Term reduce_alone(Term term, const std::string& needed) {
  std::string kept;
  std::vector<int> summed;
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    const char label = term.labels[axis];
    const auto first = static_cast<int>(term.labels.find(label));
    if (first != axis) {
      const Shape shape = term.tensor.shape();
      term.tensor = where(iota(shape, first) == iota(shape, axis), term.tensor, 0);
    }
    if (first == axis && has(needed, label)) {
      kept += label;
    } else {
      summed.push_back(axis);
    }
  }
  if (summed.empty()) return term;
  return {cast(sum(term.tensor, summed), term.tensor.dtype()), kept};
}

Term contract(const Term& a, const Term& b, const std::string& needed) {
  primitive::DotDims dims;
  std::string batch, free;
  for (size_t axis = 0; axis < a.labels.size(); ++axis) {
    const char label = a.labels[axis];
    if (!has(b.labels, label)) {
      free += label;
      continue;
    }
    const bool is_batch = has(needed, label);
    if (is_batch) batch += label;
    (is_batch ? dims.lhs_batch : dims.lhs_contracting).push_back(axis);
    (is_batch ? dims.rhs_batch : dims.rhs_contracting).push_back(b.labels.find(label));
  }
  for (const char label : b.labels) {
    if (!has(a.labels, label)) free += label;
  }
  return {primitive::dot_general(a.tensor, b.tensor, dims), batch + free};
}

// Whether the output starts its free axes with one of b's: b then goes first, to save a transpose.
bool second_comes_first(const Term& a, const Term& b, const std::string& output) {
  const auto free = std::ranges::find_if(
      output, [&](char label) { return has(a.labels, label) != has(b.labels, label); });
  return free != output.end() && has(b.labels, *free);
}

Tensor evaluate(Equation equation) {
  unify_sizes(equation.terms);
  auto needed_after = [&](size_t position) {
    std::string labels = equation.output;
    for (size_t i = position + 1; i < equation.terms.size(); ++i)
      labels += equation.terms[i].labels;
    return labels;
  };
  Term result = reduce_alone(equation.terms[0], needed_after(0));
  for (size_t i = 1; i < equation.terms.size(); ++i) {
    const std::string needed = needed_after(i);
    Term next = reduce_alone(equation.terms[i], needed + result.labels);
    if (second_comes_first(result, next, equation.output)) std::swap(result, next);
    result = contract(result, next, needed);
  }
  Dims permutation;
  for (const char label : equation.output) permutation.push_back(result.labels.find(label));
  return primitive::transpose(result.tensor, permutation);
}

}  // namespace

Tensor matmul(const Operand& x, const Operand& y) {
  return run_op("matmul", {x, y}, {}, [](const Tensor& given_a, const Tensor& given_b) {
    const Tensors operands = to_common_dtype({given_a, given_b});
    const Tensor &a = operands[0], &b = operands[1];
    auto refuse = [&] {
      fail("cannot multiply ", type_string(given_a), " by ", type_string(given_b));
    };
    const int b_inner = std::max(b.rank() - 2, 0);
    if (a.rank() == 0 || b.rank() == 0 || a.dim(-1) != b.dim(b_inner)) refuse();
    // Rows of any shape times one matrix are a single product, with nothing broadcast.
    if (b.rank() <= 2 || a.rank() == 1) {
      return primitive::dot_general(a, b, {{}, {}, {a.rank() - 1}, {b_inner}});
    }
    Shape batch(std::max(a.rank(), b.rank()) - 2, 1);
    for (const Tensor& operand : operands) {
      auto size = batch.end() - (operand.rank() - 2);
      for (int axis = 0; axis < operand.rank() - 2; ++axis, ++size) {
        if (*size == 1) *size = operand.dim(axis);
        if (operand.dim(axis) != 1 && operand.dim(axis) != *size) refuse();
      }
    }
    const int64_t rank = std::ssize(batch);
    return primitive::dot_general(with_batch(a, batch), with_batch(b, batch),
                                  {axis_range(0, rank), axis_range(0, rank), {rank + 1}, {rank}});
  });
}

Tensor outer(const Operand& x, const Operand& y) {
  return run_op("outer", {x, y}, {}, [](const Tensor& a, const Tensor& b) {
    return reshape(a, {a.size(), 1}) * reshape(b, {1, b.size()});
  });
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              SourceLocation where) {
  const std::string text(equation);
  return run_program("einsum", where, operands, text, [&](const Tensors& traced) {
    if (traced.empty()) fail("needs an operand");
    return Tensors{evaluate(parse(text, to_common_dtype(traced)))};
  })[0];
}

}  // namespace weft
