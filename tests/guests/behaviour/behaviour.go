package main

// Functions that show how the SDK behaves. test.yaml says what each must do.

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"wasmill"
)

var settings = struct {
	Word, URL string
	TTL       int64 `wasmill:"ttl_ms"`
}{TTL: 1_000_000}

func init() {
	wasmill.Map("obey", obey).Params(&settings)
	wasmill.FlatMap("fan_out", fanOut)
	wasmill.Foreach("relay", relay).Params(&settings).Open(openRelay).Close(closeRelay)
	wasmill.Stateful("ledger", wasmill.Handlers[command, summary]{
		State:   []wasmill.Variable{last, entries, doubles},
		OnRows:  applyAll,
		OnTimer: noteTimer,
	}).Params(&settings)
}

type reply struct {
	Parts  []string
	Amount *big.Rat `sql:"DECIMAL(4,2)"`
}

func obey(order struct{ Value string }) (reply, error) {
	out := reply{[]string{order.Value}, big.NewRat(-1245, 1000)}
	switch now := wasmill.Current(); order.Value {
	case "throw":
		panic("boom")
	case "huge":
		out.Amount.SetInt64(100)
	case "speak":
		fmt.Println("printed é")
		wasmill.Logf(wasmill.Warn, "warned")
	case "word":
		out.Parts = []string{settings.Word}
	case "where":
		out.Parts = []string{now.QueryID, fmt.Sprint(now.BatchID), fmt.Sprint(now.Time.UnixMilli())}
	case "random":
		out.Parts = []string{fmt.Sprint(rand.Float64())}
	}
	return out, nil
}

type padded struct {
	I   int
	Pad string
}

func fanOut(row struct{ N int }, emit func(padded)) error {
	for i := range max(row.N, -row.N) {
		emit(padded{i, strings.Repeat("x", 100)})
	}
	if row.N < 0 {
		return errors.New("changed my mind")
	}
	return nil
}

func openRelay() (bool, error) {
	fmt.Println("opened")
	return settings.URL != "skip", nil
}

func relay(row wasmill.Row) error {
	headers := map[string]string{"X-Columns": strings.Join(slices.Sorted(maps.Keys(row)), ",")}
	request := wasmill.Request{Method: "POST", URL: settings.URL, Headers: headers, Body: []byte(row["value"].(string))}
	response, err := wasmill.Fetch(request)
	if err == nil {
		err = response.Err()
	}
	if err == nil {
		fmt.Println(response.Status, response.Headers["x-echo"], string(response.Body))
	}
	return err
}

func closeRelay(failure error) error {
	if failure == nil {
		failure = errors.New("cleanly")
	}
	fmt.Println("closed", failure)
	return nil
}

type command struct {
	Op string
	N  *int64
}

type summary struct {
	Rows, Listed, Mapped, Timers int64
	Last                         *int64
}

var (
	last    = wasmill.NewValue[int64]("last", wasmill.TTLFrom(lastTTL))
	entries = wasmill.NewList[int64]("entries")
	doubles = wasmill.NewMap[int64, int64]("doubles")
)

func lastTTL() time.Duration { return time.Duration(settings.TTL) * time.Millisecond }

func applyAll(_ wasmill.Key, commands iter.Seq[command], emit func(summary)) error {
	var rows int64
	for c := range commands {
		rows++
		switch c.Op {
		case "set":
			last.Set(*c.N)
		case "fill":
			for i := range *c.N {
				entries.Append(i)
				doubles.Set(i, 2*i)
			}
		case "take":
			double, exists := doubles.Get(*c.N)
			if !exists {
				double = -1
			}
			last.Set(double)
			doubles.Delete(*c.N)
		case "timer":
			wasmill.RegisterTimer(time.UnixMilli(*c.N))
		case "clear":
			last.Clear()
			entries.Clear()
			doubles.Clear()
			wasmill.ClearTimers()
		case "fail":
			return errors.New("told to fail")
		}
	}
	emit(summarise(rows))
	return nil
}

func noteTimer(_ wasmill.Key, expiry time.Time, emit func(summary)) error {
	last.Set(expiry.UnixMilli())
	emit(summarise(0))
	return nil
}

func summarise(rows int64) summary {
	out := summary{Rows: rows, Timers: int64(len(slices.Collect(wasmill.Timers())))}
	for entry := range entries.All() {
		out.Listed += entry
	}
	for _, double := range doubles.All() {
		out.Mapped += double
	}
	if value, exists := last.Get(); exists {
		out.Last = &value
	}
	return out
}
