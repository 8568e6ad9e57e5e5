package room

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The least that a room's own processes need.
const (
	leastMemory = 32 << 20
	leastPids   = 48
)

func (p *plan) readLimits(_ *Room, o Options) error {
	bad := func(flag, value, example string) error {
		return fmt.Errorf("bad --%s %.80q: write %s", flag, value, example)
	}
	var err error
	if o.Memory != "" {
		if p.limits.Memory = parseSize(o.Memory); p.limits.Memory < leastMemory {
			return bad("memory", o.Memory, "a size of 32M or more, as in 512M or 4G")
		}
	}
	if o.CPUs != "" {
		if p.limits.CPUs, err = strconv.ParseFloat(strings.TrimSpace(o.CPUs), 64); err != nil || !(p.limits.CPUs >= 0.01 && p.limits.CPUs <= 1<<16) { // so that NaN fails
			return bad("cpus", o.CPUs, "a number of processors from 0.01, as in 2 or 1.5")
		}
	}
	if o.Pids != "" {
		if p.limits.Pids, err = strconv.Atoi(strings.TrimSpace(o.Pids)); err != nil || p.limits.Pids < leastPids || p.limits.Pids > 1<<22 {
			return bad("pids", o.Pids, fmt.Sprint("a number of processes and threads from ", leastPids, " to ", 1<<22))
		}
	}
	p.timeout, err = parseTimeout(o.Timeout)
	return err
}

// parseTimeout takes a bare number for seconds, as timeout(1) does.
func parseTimeout(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	compact := strings.ReplaceAll(text, " ", "")
	plain, _ := time.ParseDuration(compact)
	seconds, _ := time.ParseDuration(compact + "s")
	if strings.Trim(compact, "0123456789.") != "" {
		seconds = 0
	}
	if d := cmp.Or(seconds, plain); d > 0 {
		return d, nil
	}
	return 0, fmt.Errorf("bad --timeout %.80q: write a length of time, as in 90s, 30m or 2h", text)
}

// parseSize reads 512M, 1.5 GB or 4GiB in powers of 1024, and gives 0 for anything else.
func parseSize(text string) int64 {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.ReplaceAll(text, " ", "")), "B"), "I")
	digits := strings.TrimRight(text, "KMGT")
	n, err := strconv.ParseFloat(digits, 64)
	if unit := text[len(digits):]; len(unit) == 1 {
		n *= math.Pow(1024, float64(1+strings.Index("KMGT", unit)))
	} else if unit != "" {
		return 0
	}
	if err != nil || strings.Trim(digits, "0123456789.") != "" || n > 1<<60 {
		return 0
	}
	return int64(n)
}
