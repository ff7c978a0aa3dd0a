package main

import (
	"iter"
	"time"

	"wasmill"
)

const quiet = 10 * time.Minute

type purchase struct {
	Ts     time.Time
	Amount float64
}

type tally struct {
	Total  float64
	Latest time.Time
}

type spent struct {
	Card  string
	Total float64
}

var spree = wasmill.NewValue[tally]("spree")

func addPurchases(_ wasmill.Key, purchases iter.Seq[purchase], _ func(spent)) error {
	now, _ := spree.Get()
	for in := range purchases {
		now.Total += in.Amount
		if in.Ts.After(now.Latest) {
			now.Latest = in.Ts
		}
	}
	spree.Set(now)
	wasmill.ClearTimers()
	wasmill.RegisterTimer(now.Latest.Add(quiet))
	return nil
}

func endSpree(key wasmill.Key, _ time.Time, emit func(spent)) error {
	if ended, exists := spree.Get(); exists {
		card, _ := key[0].(string)
		emit(spent{card, ended.Total})
	}
	spree.Clear()
	return nil
}

func init() {
	wasmill.Stateful("spending", wasmill.Handlers[purchase, spent]{
		State:   []wasmill.Variable{spree},
		OnRows:  addPurchases,
		OnTimer: endSpree,
	}).Doc("Adds up a card's payments, and reports the total once the card has gone quiet.")
}

// Go requires it, and wasmill never calls it.
func main() {}
