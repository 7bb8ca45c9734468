#include "mlir/lowering/math/special_functions.h"

#include <numbers>

#include "mlir/lowering/math/real_math.h"

namespace ferry::lowering {
namespace {

using std::numbers::pi;

// Chebyshev series in t: interpolants at 72 nodes, worked out to 40 digits and cut where an f64 no longer sees them.
// (1 + 2x) exp(x^2) erfc(x), where t = (x - 4) / (x + 4). An f32 needs 13 terms.
constexpr double kErfcSeries[] = {
    1.1774832005374487,      -0.007260796620301901,   -0.081265123236185,      0.06009212804122225,
    -0.02875393558027666,    0.01059566336347286,     -0.003136927294554264,   0.0007456494372536184,
    -0.0001369696503010054,  1.7183861600300937e-05,  -7.158364623450346e-07,  -2.4261399442449534e-07,
    5.5765709395703566e-08,  -2.1057869513809494e-09, -1.1717889351884957e-09, 1.9098355172456688e-10,
    1.408871764208813e-11,   -6.901108320480815e-12,  9.167958364111294e-14,   2.1454508286554553e-13,
    -1.4716575027010623e-14, -6.668675118770408e-15,  7.504598509880083e-16,   2.22009300666632e-16,
    -3.1704898956330886e-17};
// sqrt(x + 4) (x + 1) / x exp(-x) I1(x), where t = (x - 8) / (x + 8). An f32 needs 19 terms.
constexpr double kBesselI1Series[] = {
    0.6303075290689464,      -0.3140807380217142,     0.09752501537464407,     -0.0067964195776640465,
    -0.018343812014330076,   0.01680751317211234,     -0.009251168885488473,   0.0035486808629038185,
    -0.0008443520802049557,  1.800974950073058e-05,   7.81663402989571e-05,    -2.8753768798634963e-05,
    3.870163305075553e-07,   3.0617227149490147e-06,  -7.387626691037652e-07,  -2.251355152167663e-07,
    1.3082853744443004e-07,  1.117779340946741e-08,   -1.909357557494768e-08,  1.4154536879085534e-10,
    2.7751378160284997e-09,  -1.4435550128163092e-10, -4.268580988380975e-10,  2.4044462183621597e-11,
    7.029350565845855e-11,   -1.4823943860610073e-12, -1.2167294032085113e-11, -6.19528054193264e-13,
    2.1317865426524214e-12,  3.3958749148996065e-13,  -3.5764191735617833e-13, -1.1394414314905085e-13,
    5.2106063795175447e-14,  3.1229583594806256e-14,  -4.815703131117063e-15,  -7.318510361041915e-15,
    -5.253936319007147e-16,  1.4249459261730998e-15,  4.456264952478501e-16,   -1.989425478804991e-16,
    -1.4922449792497615e-16, 3.9627687587953435e-18,  3.472599483736065e-17};
// erfinv(x) / (x sqrt(w + 4)), where w = -log(1 - x^2) and t = 0.8 log(1 + w / 4) - 1.
constexpr double kErfInvSeries[] = {
    0.7387988010275707,      0.2523952054377873,      -0.05459146093923403,    -0.0023226320904466847,
    0.0069779255906525384,   -0.0026281335471457713,  -4.079086185453242e-06,  0.0004883347530538171,
    -0.0002073467647940064,  -1.5925222966031977e-05, 5.046758153632663e-05,   -1.5846028968224958e-05,
    -5.0788347612882756e-06, 5.210331394770795e-06,   -7.008374596156831e-07,  -8.660047162286276e-07,
    4.2659809693993017e-07,  4.1459931480847836e-08,  -9.878960315138906e-08,  2.260264858532231e-08,
    1.2167613533720555e-08,  -8.166900658294546e-09,  2.9568289491359595e-10,  1.4510861620464995e-09,
    -5.423316374509291e-10,  -9.237937059121411e-11,  1.3840552932444072e-10,  -3.0985726477180006e-11,
    -1.6956338286158617e-11, 1.2433265353999527e-11,  -8.784396003228201e-13,  -2.2784456064500306e-12,
    9.647498454407679e-13,   1.4247831187080384e-13,  -2.4548822737809244e-13, 5.323561657913456e-14,
    3.1822886661684835e-14,  -2.1394460992102334e-14, 8.124645033223792e-16,   4.022419915764329e-15,
    -1.5329514500452133e-15, -2.8626346522894115e-16, 4.0817012052785884e-16,  -8.253889530589107e-17,
    -5.451760926979424e-17,  3.563959436871977e-17};
// lgamma(x) / ((x - 1) (x - 2)), where t = 11 / 7 (x - 2.25) / (x + 2.25). An f32 needs 24 terms.
constexpr double kLgammaSeries[] = {
    0.43177638706364047,    -0.2794855547322572,     0.03483174054676731,    -0.012707174195581225,
    0.002897021378127928,   -0.0010354646926388352,  0.00027798021522580614, -9.861151368210493e-05,
    2.8556199945462143e-05, -1.0109017507739152e-05, 3.0595528480028002e-06, -1.0830018582328295e-06,
    3.3744320856408993e-07, -1.195177254300387e-07,  3.8015115891525146e-08, -1.3475252272521562e-08,
    4.3525563281216016e-09, -1.5441336394157013e-09, 5.047468663074065e-10,  -1.7920759478363942e-10,
    5.913981841807188e-11,  -2.101251646318952e-11,  6.988407787106506e-12,  -2.4846367873675477e-12,
    8.317113696015645e-13,  -2.9588062000534614e-13, 9.958653433133848e-14,  -3.544693903407806e-14,
    1.1986597460437236e-14, -4.268604979950905e-15,  1.4493178100167537e-15, -5.163519859497288e-16,
    1.7593927377285886e-16, -6.270754152787551e-17,  2.1433546619670617e-17, -7.642059559146303e-18};

// From Giles, "Approximating the erfinv function", highest power first. XLA uses them too, so that a seed gives the
// same normal samples.
constexpr double kErfInvCenter[] = {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
                                    -0.00125372503, -0.00417768164, 0.246640727,    1.50140941};
constexpr double kErfInvTail[] = {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
                                  -0.0076224613,   0.00943887047,  1.00167406,    2.83297682};

// B2, B4, ...
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
// From here on, the asymptotic series with those numbers are exact in f64.
constexpr int kAsymptotic = 10;

// By Clenshaw's recurrence, for the even and the odd terms apart: the two chains of operations overlap.
Term Chebyshev(const Term& t, ArrayRef<double> series) {
  const Term step = 2 * t * t - 1, twice = step + step;
  const auto last_two = [&](int64_t first) {
    int64_t i = std::ssize(series) - 1 - (std::ssize(series) - 1 - first) % 2;
    Term next = t.Like(series[i]), after_next = t.Like(0);
    while ((i -= 2) >= first) after_next = std::exchange(next, twice * next + (series[i] - after_next));
    return std::pair(next, after_next);
  };
  const auto [even, after_even] = last_two(2);
  const auto [odd, after_odd] = last_two(1);
  return series.front() + (t * (odd - after_odd) + (step * even - after_even));
}

// Lowest power first. The even and the odd terms are two chains that overlap.
Term Polynomial(const Term& t, ArrayRef<double> coefficients) {
  const Term square = t * t;
  const auto every_other = [&](int64_t first) {
    int64_t i = std::ssize(coefficients) - 1 - (std::ssize(coefficients) - 1 - first) % 2;
    Term sum = t.Like(coefficients[i]);
    while ((i -= 2) >= first) sum = sum * square + coefficients[i];
    return sum;
  };
  return every_other(1) * t + every_other(0);
}

// That takes half the operations, and loses no digits if the series falls faster than the powers of 1 + sqrt(2) rise.
std::vector<double> AsPolynomial(ArrayRef<double> series) {
  std::vector<double> sum(series.size()), current(series.size() + 1), previous = current;
  current[0] = previous[1] = 1;  // T0, and T1 in place of its predecessor
  for (const double weight : series) {
    for (size_t power = 0; power < sum.size(); ++power) sum[power] += weight * current[power];
    for (size_t power = 0; power < current.size(); ++power)
      previous[power] = (power > 0 ? 2 * current[power - 1] : 0) - previous[power];
    current.swap(previous);
  }
  return sum;
}

// sin(pi r) / pi by its Taylor series, for an r of at most a half in size.
Term SineOfHalfTurns(const Term& r, int terms) {
  llvm::SmallVector<double> series = {1};
  for (int k = 1; k < terms; ++k) series.push_back(-series.back() * pi * pi / (2 * k * (2 * k + 1)));
  return r * Polynomial(r * r, series);
}

Term InF64(const Term& x) { return x.To(x.emitter().F64()); }
Term IsWhole(const Term& x) { return x == Floor(x); }
Term IsEven(const Term& x) { return IsWhole(0.5 * x); }

}  // namespace

Term Erfc(const Term& x) {
  const Term a = Min(Abs(x), 30);
  const Term scaled = Chebyshev((a - 4) / (a + 4), ArrayRef(kErfcSeries).take_front(x.width() == 32 ? 13 : -1));
  // The exponential would magnify the rounding error of the square, so that is applied as a factor.
  const Term high = HighHalf(a), exact = high * high, rest = (a + high) * (a - high), square = exact + rest;
  const Term tail = Exp(-square) * ((1 - ((exact - square) + rest)) * scaled / (1 + 2 * a));
  return Select(x == 0, 1, Select(x < 0, 2 - tail, tail));
}

Term ErfInv(const Term& x) {
  const Term edge = Abs(x) == 1;
  if (x.width() == 64) {
    const Term w = -Log((1 - x) * (1 + x));
    return x * Select(edge, kInfinity, Sqrt(w + 4) * Chebyshev(0.8 * Log1p(0.25 * w) - 1, kErfInvSeries));
  }
  const Term w = -Log1p(-x * x), central = w < 5, t = Select(central, w - 2.5, Sqrt(w) - 3);
  const auto coefficient = [&](size_t i) { return Select(central, kErfInvCenter[i], x.Like(kErfInvTail[i])); };
  Term sum = coefficient(0);
  for (size_t i = 1; i < std::size(kErfInvCenter); ++i) sum = sum * t + coefficient(i);
  return x * Select(edge, kInfinity, sum);
}

Term BesselI1e(const Term& x) {
  const Term a = Abs(x);
  const Term scaled = Chebyshev((a - 8) / (a + 8), ArrayRef(kBesselI1Series).take_front(x.width() == 32 ? 19 : -1));
  return Select(IsInf(x), CopySign(0, x), x / (a + 1) * scaled / Sqrt(a + 4));
}

// Stirling's series for large arguments. For the others the zeros at 1 and 2 are factored out, so that all digits hold.
// An f32 is computed in f64 too, but with shorter series.
Term Lgamma(const Term& argument) {
  const bool is_short = argument.width() == 32;
  const Term x = InF64(argument), a = Abs(x), log = Log(a), tiny = a < 0.5, y = Select(tiny, a + 1, a);
  const Term is_small = a < kAsymptotic;
  const Term t = Select(is_small, 11.0 / 7 * (y - 2.25), 1) / Select(is_small, y + 2.25, a);
  const Term series = Polynomial(t, AsPolynomial(ArrayRef(kLgammaSeries).take_front(is_short ? 24 : -1)));
  const Term small = (a - 1) * Select(tiny, a, a - 2) * series - Select(tiny, log, 0);
  const auto corrections = llvm::map_to_vector(llvm::seq(is_short ? 4 : 8),
                                               [](int k) { return kBernoulli[k] / ((2 * k + 2) * (2 * k + 1)); });
  const Term stirling = (a - 0.5) * (log - 1) + 0.41893853320467274 +  // (log(2 pi) - 1) / 2
                        t * Polynomial(t * t, corrections);
  const Term positive = Select(is_small, small, stirling);
  // gamma(-a) = -pi / (a sin(pi a) gamma(a)), which is about -1 / a near 0.
  const Term sine = SineOfHalfTurns(a - Round(a), is_short ? 9 : 11);
  const Term reflected = Select(a < 0x1p-60, positive, -Log(Abs(a * sine)) - positive);
  return Select(IsInf(x), kInfinity, Select((x == 1) | (x == 2), 0, Select(x < 0, reflected, positive)));
}

// As the difference from its value at its positive zero, so that every term has the distance from there as a factor.
// Both arguments are raised by whole steps to where the asymptotic series holds.
Term Digamma(const Term& argument) {
  constexpr double kZero = 1.4616321449683622, kRestOfZero = 9.549995429965697e-17;
  const bool is_short = argument.width() == 32;
  const int steps = is_short ? 6 : kAsymptotic;
  const Term x = InF64(argument), a = Select(x < 0, 1 - x, x);
  const Term bounded = Select(a > 1e20, 1e20, a), distance = (bounded - kZero) - kRestOfZero;
  // The sum of 1 / ((a + k) (zero + k)), as one fraction.
  Term numerator = x.Like(1 / kZero), denominator = bounded;
  for (int k = 1; k < steps; ++k) {
    numerator = numerator * (bounded + k) + denominator * (1 / (kZero + k));
    denominator = denominator * (bounded + k);
  }
  // The series' divided difference between u and its value at the zero.
  const double at_zero = 1 / (kZero + steps);
  std::vector<double> divided(is_short ? 10 : 16);
  double carry = 0;
  for (int power = static_cast<int>(divided.size()); power > 0; --power) {
    carry = carry * at_zero + (power == 1 ? 0.5 : power % 2 == 0 ? kBernoulli[power / 2 - 1] / power : 0);
    divided[power - 1] = carry * at_zero;
  }
  const Term u = 1 / (bounded + steps);
  const Term sum = Log1p(Select(a > 1e20, a, distance) * at_zero) +
                   distance * (numerator / denominator + u * Polynomial(u, divided));
  const Term r = x - Round(x);
  const Term cotangent = SineOfHalfTurns(0.5 - Abs(r), is_short ? 8 : 11) / SineOfHalfTurns(r, is_short ? 8 : 11);
  return Select((x <= 0) & (r == 0), kNan, Select(x < 0, sum - pi * cotangent, sum));
}

Term Polygamma(const Term& order, const Term& x) {
  const Term n = InF64(order), size = Exp(Lgamma(n + 1)) * Zeta(n + 1, x);
  return Select(n == 0, Digamma(x), Select((n < 0) | ~IsWhole(n), kNan, Select(IsEven(n), -size, size)));
}

// The Euler-Maclaurin formula. A negative q is first raised by whole steps, whose terms are two more zeta sums.
Term Zeta(const Term& exponent, const Term& offset) {
  const Term s = InF64(exponent), q = InF64(offset);
  const auto of_positive = [&](const Term& start) {
    const Term z = start + kAsymptotic;
    Term tail = z / (s - 1) + 0.5, factor = s / (2 * z);
    for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
      tail = tail + kBernoulli[k - 1] * factor;
      factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (z * z * ((2 * k + 1) * (2 * k + 2)));
    }
    const Term power = Pow(z, -s);
    Term sum = Select(power == 0, 0, power * tail);
    for (int k = kAsymptotic - 1; k >= 0; --k) sum = sum + Pow(start + k, -s);
    return sum;
  };
  const Term negative = q < 0, raised = Select(negative, q - Floor(q), q), sum = of_positive(raised);
  const Term below = of_positive(Floor(q) + 1 - q) - of_positive(1 - q);
  const Term general = Select(negative, Select(IsEven(s), sum + below, sum - below), sum);
  const Term pole = (q <= 0) & IsWhole(q), undefined = (s < 1) | ((q <= 0) & ~IsWhole(s)) | (pole & ~IsEven(s));
  return Select(s == 1, kInfinity, Select(undefined, kNan, Select(pole, kInfinity, general)));
}

}  // namespace ferry::lowering
