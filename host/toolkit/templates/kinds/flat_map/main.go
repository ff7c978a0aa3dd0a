package main

import (
	"strings"

	"wasmill"
)

type noted struct{ Note *string }

type word struct{ Word string }

func words(in noted, emit func(word)) error {
	if in.Note != nil {
		for text := range strings.FieldsSeq(*in.Note) {
			emit(word{text})
		}
	}
	return nil
}

func init() {
	wasmill.FlatMap("words", words).Doc("A row for each word of the note.")
}

// Go requires it, and wasmill never calls it.
func main() {}
