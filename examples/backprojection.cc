// Cone-beam back-projection, as in computed tomography: a scan over views adds to every voxel the
// detector's value where the ray through that voxel lands.

#include <weft/weft.h>

#include <iostream>
#include <numbers>

using namespace weft;

constexpr int kSize = 64;  // Voxels along each axis, pixels along each side, and views.
constexpr double kCentre = (kSize - 1) / 2.0;
constexpr double kSource = 4.0 * kSize;  // From the axis of rotation.

// The coordinates of the voxels along one axis of [z, y, x].
Tensor coordinate(int axis) {
  Shape shape{1, 1, 1};
  shape[axis] = kSize;
  return iota(shape, axis, f32) - kCentre;
}

// The {row, column} that a point casts its shadow on. A pixel is the shadow of a central voxel.
std::pair<Tensor, Tensor> project(Tensor z, Tensor y, Tensor x, Tensor angle) {
  const Tensor zoom = kSource / (kSource + x * cos(angle) + y * sin(angle));
  return {z * zoom + kCentre, (y * cos(angle) - x * sin(angle)) * zoom + kCentre};
}

// Interpolates, and is zero outside the image.
Tensor sample(const Tensor& image, const Tensor& row, const Tensor& column) {
  Tensor total(0);
  for (const Tensor& r : {floor(row), floor(row) + 1}) {
    for (const Tensor& c : {floor(column), floor(column) + 1}) {
      const Tensor inside = r >= 0 && r < kSize && c >= 0 && c < kSize;
      const Tensor pixel = take(flatten(image), astype(r, i32) * kSize + astype(c, i32));
      total += where(inside, pixel * (1 - abs(row - r)) * (1 - abs(column - c)), 0);
    }
  }
  return total;
}

// views [view, row, column] and angles [view] -> volume [z, y, x]
Tensor backproject(const Tensor& views, const Tensor& angles) {
  const auto add_view = [](const Tensor& volume, const std::pair<Tensor, Tensor>& view) {
    const auto [row, column] = project(coordinate(0), coordinate(1), coordinate(2), view.second);
    return std::pair(volume + sample(view.first, row, column), None());
  };
  return scan(add_view, zeros({kSize, kSize, kSize}), std::pair(views, angles)).first;
}

int main() {
  // Photographs a small bead at one voxel, and finds it again.
  constexpr int kZ = 40, kY = 20, kX = 27;
  const auto photograph = [](const Tensor& angle) {
    const auto [row, column] =
        project(Tensor(kZ - kCentre), Tensor(kY - kCentre), Tensor(kX - kCentre), angle);
    return exp(-0.5 * (square(iota({kSize, 1}, 0) - row) + square(iota({1, kSize}, 1) - column)));
  };
  const auto find_bead = jit([&] {
    const Tensor angles = arange(kSize, f32) * (2 * std::numbers::pi / kSize);
    return argmax(backproject(map(photograph, angles), angles));
  });
  const int found = find_bead().item<int>();
  std::cout << "the brightest voxel is z=" << found / kSize / kSize
            << " y=" << found / kSize % kSize << " x=" << found % kSize << '\n';
  return found == (kZ * kSize + kY) * kSize + kX ? 0 : 1;
}
