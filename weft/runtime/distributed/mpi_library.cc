#include "weft/runtime/distributed/mpi_library.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

constexpr char kLibrary[] = "libmpi.so.40";  // Open MPI 3 to 5.

// What can_reduce does not allow is only moved, so any type of its size serves.
std::string type_symbol(DType dtype) {
  if (dtype == f32) return "ompi_mpi_float";
  if (dtype == f64) return "ompi_mpi_double";
  if (dtype == c128) return "ompi_mpi_c_double_complex";
  return absl::StrCat("ompi_mpi_", is_signed_integer(dtype) ? "int" : "uint", 8 * size_of(dtype),
                      "_t");
}

// With AVX, Open MPI 4's own sum of bytes saturates.
void add_bytes(void* terms, void* sums, int* count, MPI_Datatype*) {
  for (int i = 0; i < *count; ++i)
    static_cast<uint8_t*>(sums)[i] += static_cast<uint8_t*>(terms)[i];
}

}  // namespace

absl::StatusOr<Mpi> Mpi::start() {
  // Its plug-ins look for its symbols.
  if (!dlopen(kLibrary, RTLD_NOW | RTLD_GLOBAL))
    return invalid("cannot load Open MPI: ", dlerror());
  Mpi mpi;
  absl::Status status;
  const auto find = [&]<typename T>(T& pointer, const std::string& name) {
    // A program that links MPI itself has its own copies of the objects.
    pointer = reinterpret_cast<T>(dlsym(RTLD_DEFAULT, name.c_str()));
    if (pointer == nullptr) status = invalid(kLibrary, " lacks ", name);
  };
#define WEFT_FIND(name) find(mpi.name, "MPI_" #name);
  WEFT_MPI_FUNCTIONS(WEFT_FIND)
  for (const DType dtype : kAllDTypes) find(mpi.types[dtype], type_symbol(dtype));
  MPI_Errhandler errors_return = nullptr;
  find(errors_return, "ompi_mpi_errors_return");
  find(mpi.world, "ompi_mpi_comm_world");
  find(mpi.sum, "ompi_mpi_op_sum");
  find(mpi.min, "ompi_mpi_op_min");
  find(mpi.max, "ompi_mpi_op_max");
  WEFT_RETURN_IF_ERROR(status);

  int is_initialized = 0, level = 0;
  mpi.Initialized(&is_initialized);
  mpi.is_ours = !is_initialized;
  WEFT_RETURN_IF_ERROR(
      mpi.check(mpi.is_ours ? mpi.Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level)
                            : mpi.Query_thread(&level)));
  if (level < MPI_THREAD_SERIALIZED) {
    return invalid("weft calls MPI from several threads, one at a time: initialise it with ",
                   "MPI_Init_thread and MPI_THREAD_SERIALIZED, or leave that to weft");
  }
  WEFT_RETURN_IF_ERROR(mpi.check(mpi.Comm_dup(mpi.world, &mpi.world)));
  WEFT_RETURN_IF_ERROR(mpi.check(mpi.Op_create(add_bytes, /*commute=*/1, &mpi.sum_of_bytes)));
  mpi.Comm_set_errhandler(mpi.world, errors_return);
  mpi.Comm_rank(mpi.world, &mpi.rank);
  mpi.Comm_size(mpi.world, &mpi.size);
  return mpi;
}

absl::Status Mpi::check(int code) const {
  if (code == MPI_SUCCESS) return absl::OkStatus();
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  Error_string(code, text, &length);
  return absl::UnavailableError(absl::StrCat("MPI failed: ", text));
}

absl::Status Mpi::post(const CollectiveCall& operation, size_t tensor,
                       std::vector<MPI_Request>& requests) const {
  using enum Collective::Kind;
  const Collective& collective = operation.collective;
  const ArrayType& given = operation.types[tensor];
  const DType dtype = given.dtype;
  const int64_t count = given.element_count();
  if (count == 0) return absl::OkStatus();
  if (count > INT_MAX) {
    return invalid("MPI counts in ints, and so cannot take ", given.to_string(),
                   " in one collective");
  }
  MPI_Datatype type = types.at(dtype);
  MPI_Op op = collective.reduction == Collective::Reduction::min   ? min
              : collective.reduction == Collective::Reduction::max ? max
              : size_of(dtype) == 1                                ? sum_of_bytes
                                                                   : sum;
  const auto* input = static_cast<const std::byte*>(operation.inputs[tensor]);
  auto* result = static_cast<std::byte*>(operation.results[tensor]);
  MPI_Request* request = &requests.emplace_back();
  switch (collective.kind) {
    case all_reduce:
      return check(Iallreduce(input == result ? MPI_IN_PLACE : input, result, count, type, op,
                              world, request));
    case reduce_scatter:
      return check(Ireduce_scatter_block(input, result, count / size, type, op, world, request));
    case all_gather:
      return check(Iallgather(input, count, type, result, count, type, world, request));
    case broadcast:
      if (rank == collective.root && input != result) std::copy_n(input, given.byte_size(), result);
      return check(Ibcast(result, count, type, collective.root, world, request));
    case device_index:
      break;
  }
  return invalid("a collective of the program is malformed");
}

}  // namespace weft
