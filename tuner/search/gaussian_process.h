#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ks {

// The points of a search space: ranks[p][i] is the place of point i's value among parameter p's.
using Ranks = std::vector<std::vector<std::uint16_t>>;

// Predicts a score at every point of a finite space from the scores at a few. Two points covary by
// exp(-distance), where each parameter adds its weight times a distance between ranks.
// Not thread-safe.
class GaussianProcess {
 public:
  struct Prediction {
    std::vector<float> mean;
    std::vector<float> deviation;
  };

  GaussianProcess(Ranks ranks, std::size_t points);

  // Starts again from the `sample`, with the weights that best explain its `scores`.
  void fit(std::span<const int> sample, std::span<const double> scores);
  // Adds a point to the sample, in time linear in both the sample and the space.
  void add(int point);
  const std::vector<int>& sample() const { return sample_; }

  // Takes a score for each point of the sample. One that is not yet known is taken to be as
  // predicted, so it removes the doubt around its point and moves no mean.
  Prediction predict(std::span<const std::optional<double>> scores) const;

 private:
  double distance(std::size_t parameter, int rank, int other_rank) const;
  void fit_weights(std::span<const int> sample, std::span<const double> scores);

  Ranks ranks_;
  std::size_t points_;
  std::vector<int> rank_counts_;
  std::vector<double> weights_;

  std::vector<int> sample_;
  // With L the Cholesky factor of the sample's covariance: L's diagonal, and the rows of L^-1 times
  // the covariance of the sample with all points. Those rows hold the rest of L too.
  std::vector<float> pivots_;
  std::vector<float> basis_;
  std::vector<float> variance_;  // What the sample leaves unexplained, at each point.
};

}  // namespace ks
