package simulation

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// luck makes each throw from the seed, the name of what it decides and how often that name has come up.
// With one shared stream, any two calls that swapped places would change all that follows.
type luck struct {
	seed   uint64
	thrown map[uint64]uint64
}

func newLuck(seed uint64) luck { return luck{seed, map[uint64]uint64{}} }

// dice needs the world's lock.
func (l luck) dice(name string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	key := hash.Sum64()
	l.thrown[key]++
	return rand.New(rand.NewPCG(l.seed, key+l.thrown[key]))
}

// upTo is never zero, and counts in nanoseconds, so that two waits all but never end together.
func upTo(dice *rand.Rand, longest time.Duration) time.Duration {
	return 1 + time.Duration(dice.Int64N(int64(longest)))
}

func pick[T any](dice *rand.Rand, options ...T) (choice T) {
	if len(options) > 0 {
		choice = options[dice.IntN(len(options))]
	}
	return choice
}
