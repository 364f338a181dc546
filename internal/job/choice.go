package job

import (
	"fmt"
	"slices"
	"strings"
)

// parseChoice reads a key that takes one of a few words. The first is its default.
func parseChoice[W ~string](text string, choices ...W) (W, error) {
	if text == "" {
		return choices[0], nil
	}
	choice := W(strings.ToLower(text))
	if slices.Contains(choices, choice) {
		return choice, nil
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return choices[0], fmt.Errorf("unknown value %s: %s", quote(text), suggest(text, words))
}

// unlessDefault leaves a default unsaid, as it is in jobs that were stored before their key existed.
func unlessDefault[W ~string](choice, byDefault W) string {
	if choice == byDefault {
		return ""
	}
	return string(choice)
}
