// The algebra in which attention is recognized, whichever way a program spells it.

#ifndef FERRY_MLIR_ATTENTION_POLYNOMIAL_H_
#define FERRY_MLIR_ATTENTION_POLYNOMIAL_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>

namespace ferry::attention {

enum Symbol : uint8_t {
  kQueryIndex,
  kKeyIndex,
  kScore,         // a query times a key
  kBias,          // an array of any origin
  kPeak,          // the largest logit of a query, but for a positive factor
  kWeight,        // exp(logit - the largest logit)
  kTotal,         // the sum of a query's weights
  kGradient,      // with respect to weight / total: the result's gradient times a value
  kMeanGradient,  // the sum of a query's gradient * weight / total
  kIsExcluded,    // 1 if the logit is -inf, and else 0
  kIsEmpty,       // 1 if all of a query's are
  kSymbols,
};

// A sum of terms, in which symbols may have negative powers.
struct Polynomial {
  using Powers = std::array<int, kSymbols>;

  Polynomial(double constant = 0) { Add({}, constant); }  // NOLINT(google-explicit-constructor)
  static Polynomial Of(Symbol symbol, int power = 1) { return Polynomial(1).Times(PowersOf(symbol, power)); }

  double CoefficientOf(Symbol symbol) const { return At(PowersOf(symbol, 1)); }
  double constant_term() const { return At({}); }
  bool is_constant() const { return *this == constant_term(); }
  bool Has(Symbol symbol) const {
    for (const auto& [powers, coefficient] : terms) {
      if (powers[symbol] != 0) return true;
    }
    return false;
  }

  std::optional<Polynomial> Inverse() const {
    if (terms.size() != 1) return std::nullopt;
    Powers powers = terms.begin()->first;
    for (int& power : powers) power = -power;
    return Polynomial(1 / terms.begin()->second).Times(powers);
  }

  void Add(const Powers& powers, double coefficient) {
    terms[powers] += coefficient;
    if (terms[powers] == 0) terms.erase(powers);
  }

  friend Polynomial operator+(Polynomial a, const Polynomial& b) {
    for (const auto& [powers, coefficient] : b.terms) a.Add(powers, coefficient);
    return a;
  }
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b) {
    Polynomial product;
    for (const auto& [powers, coefficient] : b.terms) product = product + a.Times(powers, coefficient);
    return product;
  }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  bool operator==(const Polynomial&) const = default;

  std::map<Powers, double> terms;  // no coefficient is zero

 private:
  static Powers PowersOf(Symbol symbol, int power) {
    Powers powers{};
    powers[symbol] = power;
    return powers;
  }

  double At(const Powers& powers) const { return terms.contains(powers) ? terms.at(powers) : 0; }

  Polynomial Times(const Powers& more, double factor = 1) const {
    Polynomial product;
    for (const auto& [given, coefficient] : terms) {
      Powers powers = given;
      for (size_t symbol = 0; symbol < kSymbols; ++symbol) powers[symbol] += more[symbol];
      product.Add(powers, coefficient * factor);
    }
    return product;
  }
};

}  // namespace ferry::attention

#endif  // FERRY_MLIR_ATTENTION_POLYNOMIAL_H_
