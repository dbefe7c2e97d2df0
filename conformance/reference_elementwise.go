package conformance

import (
	"math"
	"math/big"

	"github.com/samber/lo"
)

// An integer reference computes in 64 bits. Storing its result keeps the low ones, which is how a narrower type wraps.
type integer interface{ int64 | uint64 }

func combined[T number](x, y grid[T], f func(x, y T) T) grid[T] {
	return tabulate(commonShape(x.shape, y.shape), func(i []int) T { return f(x.at(i...), y.at(i...)) })
}

func oneIf[T number](condition bool) T { return lo.Ternary[T](condition, 1, 0) }

func plus[T number](x, y T) T    { return x + y }
func minus[T number](x, y T) T   { return x - y }
func times[T number](x, y T) T   { return x * y }
func larger[T number](x, y T) T  { return max(x, y) }
func smaller[T number](x, y T) T { return min(x, y) }

func isEqual[T number](x, y T) T        { return oneIf[T](x == y) }
func isNotEqual[T number](x, y T) T     { return oneIf[T](x != y) }
func isLess[T number](x, y T) T         { return oneIf[T](x < y) }
func isLessEqual[T number](x, y T) T    { return oneIf[T](x <= y) }
func isGreater[T number](x, y T) T      { return oneIf[T](x > y) }
func isGreaterEqual[T number](x, y T) T { return oneIf[T](x >= y) }

func negated[T number](x T) T   { return -x }
func rectified[T number](x T) T { return max(x, 0) }
func magnitude[T number](x T) T { return lo.Ternary(x < 0, -x, x) }

func signum[T number](x T) T {
	if math.IsNaN(float64(x)) {
		return x
	}
	return oneIf[T](x > 0) - oneIf[T](x < 0)
}

func bitAnd[T integer](x, y T) T { return x & y }
func bitOr[T integer](x, y T) T  { return x | y }
func bitXor[T integer](x, y T) T { return x ^ y }
func bitNot[T integer](x T) T    { return ^x }

func shiftedLeft[T integer](x, count T) T  { return x << lo.Ternary(count < 0, 64, count) }
func shiftedRight[T integer](x, count T) T { return x >> lo.Ternary(count < 0, 64, count) }

func quotient[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func remainder[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x % y
}

func integerModulo[T integer](x, y T) T { return withSignOf(y, remainder(x, y)) }

func floatModulo(x, y float64) float64 { return withSignOf(y, math.Mod(x, y)) }

// withSignOf moves a remainder to the divisor's side of zero.
func withSignOf[T number](divisor, rest T) T {
	if rest < 0 && divisor > 0 || rest > 0 && divisor < 0 {
		return rest + divisor
	}
	return rest
}

func integerPower[T integer](x, y T) T {
	if y < 0 {
		// Only the powers of 1 and -1 have a reciprocal that is not rounded to 0.
		x = quotient(1, x)
		y = -y
	}
	base := new(big.Int).SetUint64(uint64(x))
	exponent := new(big.Int).SetUint64(uint64(y))
	modulus := new(big.Int).Lsh(big.NewInt(1), 64)
	return T(base.Exp(base, exponent, modulus).Uint64())
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func exactGELU(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 }

func approximateGELU(x float64) float64 {
	return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
}

func softplus(x float64) float64 {
	if x > 100 {
		return x // to the last bit, and exp would overflow
	}
	return math.Log1p(math.Exp(x))
}

func hardLogistic(x float64) float64 { return min(max(x/6+0.5, 0), 1) }
