package secret

import "time"

// A backoff spaces out the runs of a program that keep failing. A room's request can cause each, and each may prompt the user.
type backoff struct{ last time.Duration }

// next gives the pause after a run, which doubles with each failure in a row.
func (b *backoff) next(failed bool) time.Duration {
	const longest = time.Minute
	if !failed {
		b.last = 0
		return retryPause
	}
	b.last = min(max(2*b.last, retryPause), longest)
	return b.last
}
