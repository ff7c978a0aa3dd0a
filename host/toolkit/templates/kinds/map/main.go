package main

import (
	"errors"

	"wasmill"
)

type payment struct {
	Card   string
	Amount float64
}

type classified struct {
	Card   string
	Amount float64
	Size   string
}

var limits = struct{ Large float64 }{Large: 100}

func classify(in payment) (classified, error) {
	switch {
	case in.Amount < 0:
		return classified{}, errors.New("the amount is negative")
	case in.Amount >= limits.Large:
		return classified{in.Card, in.Amount, "large"}, nil
	}
	return classified{in.Card, in.Amount, "small"}, nil
}

func init() {
	wasmill.Map("classify", classify).Params(&limits).Doc("Calls a payment small or large.")
}

// Go requires it, and wasmill never calls it.
func main() {}
