// Trains a small network to tell three spirals apart, with nothing but eager ops and a tape.

#include <cmath>
#include <cstdio>
#include <random>

#include "ferry.hpp"

using namespace ferry::api;

constexpr int kClasses = 3, kPoints = 300, kHidden = 32, kSteps = 600;

Array Random(const Eager& eager, int64_t rows, int64_t columns, std::mt19937& random) {
  std::vector<float> elements(rows * columns);
  for (float& element : elements) element = std::uniform_real_distribution<float>(-1, 1)(random);
  return eager.From(FERRY_TYPE_F32, {rows, columns}, elements);
}

Array Scores(const Arrays& weights, const Array& points) {
  return MatMul(Tanh(MatMul(points, weights[0]) + weights[1]), weights[2]) + weights[3];
}

Array CrossEntropy(const Array& scores, const Array& labels) {
  const Array shifted = scores - Max(scores, {-1}, /*keep_dims=*/true);
  return Mean(Log(Sum(Exp(shifted), {-1})) - Sum(shifted * labels, {-1}));
}

int main() {
  const Eager eager = Eager::Create(Device::Open().value()).value();
  std::vector<float> places, one_hot;
  for (int i = 0; i < kPoints; ++i) {
    const float radius = 0.2F + 2.0F * static_cast<float>(i) / kPoints,
                angle = 2.1F * static_cast<float>(i % kClasses) + 2 * radius;
    places.insert(places.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    for (int label = 0; label < kClasses; ++label) one_hot.push_back(label == i % kClasses ? 1 : 0);
  }
  const Array points = eager.From(FERRY_TYPE_F32, {kPoints, 2}, places),
              labels = eager.From(FERRY_TYPE_F32, {kPoints, kClasses}, one_hot);

  std::mt19937 random(1);
  Arrays weights = {Random(eager, 2, kHidden, random), Random(eager, 1, kHidden, random),
                    Random(eager, kHidden, kClasses, random) / 4, eager.Full(FERRY_TYPE_F32, {kClasses}, 0)};
  for (int step = 0; step < kSteps; ++step) {
    const Tape tape(weights);
    const Array loss = CrossEntropy(Scores(weights, points), labels);
    const Arrays gradients = tape.Gradients(loss);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = weights[i] - 0.7 * gradients[i];
    if (step % 200 == 0) std::printf("step %d: loss %.3f\n", step, loss.Read<float>().value()[0]);
  }

  const Array scores = Scores(weights, points), is_right = Equal(Sum(scores * labels, {-1}), Max(scores, {-1}));
  std::printf("%d of %d points are right.\n", Sum(Cast(is_right, FERRY_TYPE_I32)).Read<int32_t>().value()[0], kPoints);
}
