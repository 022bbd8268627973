#include "tuner/search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

namespace ks {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Eigen::VectorXf;

// The share of a score's variance that no model of its neighbours explains.
constexpr double kNoise = 0.01;
// Speed is not smooth in a parameter, so part of the distance is for being different at all.
constexpr double kJump = 0.1;
// The weights' prior: log-normal, around an equal share of kTotalWeight.
constexpr double kTotalWeight = 3;
constexpr double kLogWeightVariance = 0.3;
constexpr int kFittingSteps = 16;

template <typename T>
auto as_vector(T* data, std::size_t size) {
  using Vector = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, 1>;
  using Mapped = std::conditional_t<std::is_const_v<T>, const Vector, Vector>;
  return Eigen::Map<Mapped>(data, static_cast<Index>(size));
}

// A column for each point of the sample.
auto as_columns(const std::vector<float>& basis, std::size_t points) {
  return Eigen::Map<const Eigen::MatrixXf>(basis.data(), static_cast<Index>(points),
                                           static_cast<Index>(basis.size() / points));
}

}  // namespace

GaussianProcess::GaussianProcess(Ranks ranks, std::size_t points)
    : ranks_(std::move(ranks)), points_(points), variance_(points, 1) {
  for (const auto& column : ranks_) {
    rank_counts_.push_back(*std::max_element(column.begin(), column.end()) + 1);
    weights_.push_back(kTotalWeight / static_cast<double>(ranks_.size()));
  }
}

double GaussianProcess::distance(std::size_t parameter, int rank, int other_rank) const {
  if (rank == other_rank) return 0;
  return kJump + (1 - kJump) * std::abs(rank - other_rank) / (rank_counts_[parameter] - 1);
}

void GaussianProcess::fit(std::span<const int> sample, std::span<const double> scores) {
  fit_weights(sample, scores);
  sample_.clear();
  pivots_.clear();
  basis_.clear();
  variance_.assign(points_, 1);
  for (const int point : sample) add(point);
}

// Climbs the posterior of the weights' logarithms, with the scores' scale profiled out. Steps go
// by the gradient's sign and halve when it turns, so they need no learning rate.
void GaussianProcess::fit_weights(std::span<const int> sample, std::span<const double> scores) {
  const auto count = static_cast<Index>(sample.size());
  VectorXd centred = as_vector(scores.data(), scores.size());
  centred.array() -= centred.mean();
  if (centred.isZero()) return;

  std::vector<MatrixXd> distances(ranks_.size(), MatrixXd(count, count));
  for (std::size_t p = 0; p < ranks_.size(); ++p) {
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j < count; ++j) {
        distances[p](j, i) = distance(p, ranks_[p][sample[i]], ranks_[p][sample[j]]);
      }
    }
  }

  const double usual_weight = kTotalWeight / static_cast<double>(ranks_.size());
  const MatrixXd identity = MatrixXd::Identity(count, count);
  std::vector<double> moves(ranks_.size(), 0.4);
  for (int step = 0; step < kFittingSteps; ++step) {
    MatrixXd covariance = MatrixXd::Zero(count, count);
    for (std::size_t p = 0; p < ranks_.size(); ++p) covariance -= weights_[p] * distances[p];
    covariance = covariance.array().exp();

    const MatrixXd inverse = MatrixXd(covariance + kNoise * identity).llt().solve(identity);
    const VectorXd alpha = inverse * centred;
    const double scale = centred.dot(alpha) / static_cast<double>(count);
    const MatrixXd pull = (inverse - alpha * alpha.transpose() / scale).cwiseProduct(covariance);

    for (std::size_t p = 0; p < ranks_.size(); ++p) {
      const double gradient = weights_[p] * pull.cwiseProduct(distances[p]).sum() / 2 -
                              std::log(weights_[p] / usual_weight) / kLogWeightVariance;
      if (gradient * moves[p] < 0) moves[p] /= -2;
      weights_[p] *= std::exp(moves[p]);
    }
  }
}

void GaussianProcess::add(int point) {
  VectorXf row = VectorXf::Ones(static_cast<Index>(points_));
  for (std::size_t p = 0; p < ranks_.size(); ++p) {
    std::vector<float> factors(rank_counts_[p]);
    for (int rank = 0; rank < rank_counts_[p]; ++rank) {
      factors[rank] =
          static_cast<float>(std::exp(-weights_[p] * distance(p, rank, ranks_[p][point])));
    }
    for (Index i = 0; i < row.size(); ++i) row[i] *= factors[ranks_[p][i]];
  }

  const auto basis = as_columns(basis_, points_);
  const auto pivot = static_cast<float>(std::sqrt(std::max(variance_[point], 0.0F) + kNoise));
  row.noalias() -= basis * VectorXf(basis.row(point).transpose());
  row /= pivot;

  as_vector(variance_.data(), points_) -= row.cwiseAbs2();
  basis_.insert(basis_.end(), row.begin(), row.end());
  pivots_.push_back(pivot);
  sample_.push_back(point);
}

GaussianProcess::Prediction GaussianProcess::predict(
    std::span<const std::optional<double>> scores) const {
  // Forward substitution, of the scores and of a constant. Together they give the least-squares
  // level, which unlike the plain average is not raised by a crowd of points around the best.
  const auto basis = as_columns(basis_, points_);
  VectorXf surprises = VectorXf::Zero(basis.cols());
  VectorXf ones = VectorXf::Zero(basis.cols());
  float known = 0;
  for (Index k = 0; k < basis.cols(); ++k) {
    const std::optional<double>& score = scores[k];
    if (!score) continue;
    const VectorXf factor_row = basis.row(sample_[k]).transpose();
    surprises[k] = (static_cast<float>(*score) - factor_row.dot(surprises)) / pivots_[k];
    ones[k] = (1 - factor_row.dot(ones)) / pivots_[k];
    ++known;
  }
  const float level = known > 0 ? ones.dot(surprises) / ones.squaredNorm() : 0;
  surprises -= level * ones;
  // While all scores are alike, any scale leads to the points in most doubt.
  const float scale = std::max(surprises.norm() / std::sqrt(std::max(known, 1.0F)), 1e-3F);

  Prediction prediction{std::vector<float>(points_, level), std::vector<float>(points_)};
  as_vector(prediction.mean.data(), points_).noalias() += basis * surprises;
  as_vector(prediction.deviation.data(), points_) =
      scale * as_vector(variance_.data(), points_).cwiseMax(0.0F).cwiseSqrt();
  return prediction;
}

}  // namespace ks
