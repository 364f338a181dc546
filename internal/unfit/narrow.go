package unfit

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
)

// These limits are for a column whose type holds only some of the source's values, as one that the
// user chose may. A server would refuse most of the others too, but would alter some without a word.

// Between refuses an integer outside a range. The nearest is the end that it lies beyond.
func Between(lowest int64, highest uint64) Limit {
	low, high := big.NewInt(lowest), new(big.Int).SetUint64(highest)
	return func(value []byte) *Misfit {
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil && n >= lowest && (n < 0 || uint64(n) <= highest) {
			return nil
		}
		misfit := &Misfit{Class: OutOfRange, Why: fmt.Sprintf("a number that is not from %d to %d", lowest, highest)}
		switch n, isInteger := new(big.Int).SetString(string(value), 10); {
		case !isInteger:
		case n.Cmp(low) < 0:
			misfit.Nearest = low.Append(nil, 10)
		case n.Cmp(high) > 0:
			misfit.Nearest = high.Append(nil, 10)
		default:
			return nil
		}
		return misfit
	}
}

// Integer is Between for a column of up to 64 bits.
func Integer(bits int, unsigned bool) Limit {
	highest := uint64(math.MaxUint64) >> (64 - bits)
	if unsigned {
		return Between(0, highest)
	}
	return Between(-int64(highest/2)-1, highest/2)
}

// Unpadded refuses text that ends in a space, which a column of fixed length takes for padding.
func Unpadded(value []byte) *Misfit {
	if !bytes.HasSuffix(value, []byte(" ")) {
		return nil
	}
	return &Misfit{OutOfRange, "a space at the end", []byte(string(bytes.TrimRight(value, " ")))}
}

// Matches refuses a value of another form. The description completes "the sink cannot hold".
func Matches(form *regexp.Regexp, description string) Limit {
	return func(value []byte) *Misfit {
		if form.Match(value) {
			return nil
		}
		return &Misfit{Class: OutOfRange, Why: description}
	}
}

// Length refuses a value that is not of exactly so many bytes.
func Length(size int) Limit {
	return func(value []byte) *Misfit {
		if len(value) == size {
			return nil
		}
		return &Misfit{Class: OutOfRange, Why: fmt.Sprintf("a length other than %d", size)}
	}
}

// OneOf refuses text that is not one of an enum's labels.
func OneOf(labels []string) Limit {
	return func(value []byte) *Misfit {
		if slices.Contains(labels, string(value)) {
			return nil
		}
		return &Misfit{Class: OutOfRange, Why: "a text that is not one of its labels"}
	}
}

// SomeOf refuses text that is not a list of a set's labels, each once and in their order.
func SomeOf(labels []string) Limit {
	return func(value []byte) *Misfit {
		if len(value) == 0 {
			return nil
		}
		rest := labels
		for member := range bytes.SplitSeq(value, []byte(",")) {
			at := slices.Index(rest, string(member))
			if at < 0 {
				return &Misfit{Class: OutOfRange, Why: "a text that is not a list of its labels in their order"}
			}
			rest = rest[at+1:]
		}
		return nil
	}
}
