package text

import (
	"fmt"
	"strings"
)

// CheckName refuses what cannot name a room, a snapshot or a secret. Each is also a file's name. The error shows it as shown.
func CheckName(what, name, shown string) error {
	const lettersAndDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 64 || !strings.Contains(lettersAndDigits, name[:1]) || strings.Trim(name, lettersAndDigits+"._-") != "" {
		return fmt.Errorf("bad %s %.80q: use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit", what, shown)
	}
	return nil
}

// Nearest gives the choice that word is most likely a slip for, or "".
func Nearest(word string, choices []string) string {
	best, least := "", min(3, len(word)/2+1)
	for _, choice := range choices {
		if len(word) > 2*len(choice)+2 {
			continue
		}
		if d := distance(word, choice); d < least {
			best, least = choice, d
		}
	}
	return best
}

// Meant gives the choice that a typed word most likely stands for, or "". It is stricter than Nearest, for words that
// are often no slip at all: the word must be the start of one choice alone, or differ from one only in case, by two
// swapped letters, or by one letter in four.
func Meant(word string, choices []string) string {
	word = strings.ToLower(word)
	var begun []string
	best, least := "", len(word)
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		if len(word) > 1 && strings.HasPrefix(lower, word) {
			begun = append(begun, choice)
		}
		if len(word) > 2*len(lower) {
			continue
		}
		d := distance(word, lower)
		if isSwap(word, lower) {
			d = 1
		}
		if d < least && d <= max(1, len(lower)/4) {
			best, least = choice, d
		}
	}
	if len(begun) == 1 {
		return begun[0]
	}
	return best
}

// isSwap reports whether swapping two neighbouring bytes turns a into b.
func isSwap(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// distance counts the insertions, deletions and replacements between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
