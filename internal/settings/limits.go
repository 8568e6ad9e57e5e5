package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The range of each limit. The least memory and processes are what a room's own processes need.
const (
	leastMemory = 32 << 20
	leastCPUs   = 0.01
	mostCPUs    = 1 << 16
	leastPids   = 48
	mostPids    = 1 << 22
	leastDisk   = 64 << 20
	mostDisk    = 4 << 40
)

func parseMemory(r raw) (int64, error) {
	size := parseSize(r.Text)
	if size < leastMemory {
		return 0, r.bad("a size of 32M or more, as in 512M or 4G")
	}
	return size, nil
}

func parseDisk(r raw) (int64, error) {
	size := parseSize(r.Text)
	if size < leastDisk || size > mostDisk {
		return 0, r.bad("a size from 64M to 4T, as in 50G")
	}
	return size, nil
}

func parseCPUs(r raw) (float64, error) {
	cpus, err := strconv.ParseFloat(strings.TrimSpace(r.Text), 64)
	if err != nil || math.IsNaN(cpus) || cpus < leastCPUs || cpus > mostCPUs {
		return 0, r.bad("a number of processors from 0.01, as in 2 or 1.5")
	}
	return cpus, nil
}

func parsePids(r raw) (int, error) {
	pids, err := strconv.Atoi(strings.TrimSpace(r.Text))
	if err != nil || pids < leastPids || pids > mostPids {
		return 0, r.bad(fmt.Sprintf("a number of processes and threads from %d to %d", leastPids, mostPids))
	}
	return pids, nil
}

// parseTimeout takes a bare number for seconds, as timeout(1) does.
func parseTimeout(r raw) (time.Duration, error) {
	text := strings.ReplaceAll(r.Text, " ", "")
	if isDecimal(text) {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, r.bad("a length of time, as in 90s, 30m or 2h")
	}
	return timeout, nil
}

// parseSize reads 512M, 1.5 GB or 4GiB in powers of 1024. It returns 0 for anything else.
func parseSize(text string) int64 {
	const units = "KMGT"
	text = strings.ToUpper(strings.ReplaceAll(text, " ", ""))
	text = strings.TrimSuffix(strings.TrimSuffix(text, "B"), "I")
	digits := strings.TrimRight(text, units)
	unit := text[len(digits):]
	size, err := strconv.ParseFloat(digits, 64)
	if err != nil || !isDecimal(digits) || len(unit) > 1 {
		return 0
	}
	if unit != "" {
		size *= math.Pow(1024, float64(1+strings.Index(units, unit)))
	}
	if size > 1<<60 {
		return 0
	}
	return int64(size)
}

// isDecimal reports whether text has only digits and points, and so no sign, exponent or unit.
func isDecimal(text string) bool { return strings.Trim(text, "0123456789.") == "" }
