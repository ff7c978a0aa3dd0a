// The reference functions, as tests/conformance/reference_functions.py specifies them.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"wasmill"
)

func init() {
	wasmill.Scalar("shout", shout).Doc(`Upper-cases a to z and adds "!".`)
	wasmill.Scalar("add_tax", addTax)
	wasmill.Map("parse_access_line", parseAccessLine)
	wasmill.Map("echo_types", func(row allTypes) (allTypes, error) { return row, nil })
	wasmill.Map("fail_on", failOn).Params(&refusal)
	wasmill.FlatMap("split_words", splitWords).Params(&splitting)
	wasmill.Stateful("running_total", runningTotal).Params(&totalling)
	wasmill.Stateful("last_three", lastThree)
	wasmill.Stateful("item_counts", itemCounts)
	wasmill.Stateful("idle_sessions", idleSessions).Params(&idling)
}

func main() {}

func orZero[T any](value *T) (result T) {
	if value != nil {
		result = *value
	}
	return result
}

func shout(s string) (string, error) {
	loud := []byte(s + "!")
	for i, letter := range loud {
		if 'a' <= letter && letter <= 'z' {
			loud[i] -= 'a' - 'A'
		}
	}
	return string(loud), nil
}

type taxed struct {
	Amount  float64
	Percent int32
}

func addTax(in taxed) (float64, error) { return in.Amount * (100 + float64(in.Percent)) / 100, nil }

type line struct{ Value *string }

type access struct {
	IP, Method, Path string
	Status           int32
	Bytes            *int64
}

func parseAccessLine(in line) (access, error) {
	malformed := errors.New("malformed access line")
	fields := strings.Split(orZero(in.Value), " ")
	if len(fields) != 10 {
		return access{}, malformed
	}
	status, statusErr := strconv.ParseInt(fields[8], 10, 32)
	size, sizeErr := strconv.ParseInt(fields[9], 10, 64)
	out := access{fields[0], strings.TrimPrefix(fields[5], `"`), fields[6], int32(status), &size}
	if fields[9] == "-" {
		out.Bytes, sizeErr = nil, nil
	}
	if statusErr != nil || sizeErr != nil {
		return access{}, malformed
	}
	return out, nil
}

type point struct {
	X     *int32
	Label *string
}

type allTypes struct {
	Flag    *bool
	I8      *int8
	I16     *int16
	I32     *int32
	I64     *int64
	F32     *float32
	F64     *float64
	Amount  *big.Rat `sql:"DECIMAL(18,4)"`
	Name    *string
	Raw     []byte
	Day     *time.Time `sql:"DATE"`
	Ts      *time.Time
	Numbers []*int32
	Scores  map[string]*int32
	Point   *point
	Points  []*point
}

var refusal struct {
	Value string `wasmill:",required"`
}

func failOn(in line) (line, error) {
	if in.Value != nil && *in.Value == refusal.Value {
		return in, fmt.Errorf("refused value: %s", refusal.Value)
	}
	return in, nil
}

var splitting = struct{ MinLength int }{MinLength: 1}

type word struct {
	Word     string
	Position int32
}

func splitWords(in line, emit func(word)) error {
	for position, text := range strings.FieldsFunc(orZero(in.Value), func(r rune) bool { return r == ' ' }) {
		if utf8.RuneCountInString(text) >= splitting.MinLength {
			emit(word{text, int32(position)})
		}
	}
	return nil
}

func label(key wasmill.Key) string {
	parts := make([]string, len(key))
	for i, value := range key {
		switch value := value.(type) {
		case nil:
			parts[i] = "null"
		case string:
			parts[i] = value
		default:
			parts[i] = fmt.Sprint(value)
		}
	}
	return strings.Join(parts, "/")
}

type (
	amount   struct{ Amount *int64 }
	sum      struct{ Total int64 }
	keyTotal struct {
		Key   string
		Total int64
	}
)

var (
	totalling struct{ ResetAt *int64 }
	total     = wasmill.NewValue[sum]("total")
)

var runningTotal = wasmill.Handlers[amount, keyTotal]{
	State: []wasmill.Variable{total},
	OnInitial: wasmill.Initial(func(_ wasmill.Key, row sum) error {
		total.Set(row)
		return nil
	}),
	OnRows: func(key wasmill.Key, rows iter.Seq[amount], emit func(keyTotal)) error {
		now, _ := total.Get()
		for row := range rows {
			now.Total += orZero(row.Amount)
		}
		if totalling.ResetAt != nil && now.Total >= *totalling.ResetAt {
			total.Clear()
		} else {
			total.Set(now)
		}
		emit(keyTotal{label(key), now.Total})
		return nil
	},
}

type (
	item     struct{ Item *string }
	numbered struct {
		Seq  int64
		Item *string
	}
	keyItems struct {
		Key   string
		Items []*string
	}
)

var recent = wasmill.NewList[item]("recent")

var lastThree = wasmill.Handlers[numbered, keyItems]{
	State: []wasmill.Variable{recent},
	OnRows: func(key wasmill.Key, rows iter.Seq[numbered], emit func(keyItems)) error {
		for _, row := range slices.SortedFunc(rows, func(a, b numbered) int { return cmp.Compare(a.Seq, b.Seq) }) {
			recent.Append(item{row.Item})
		}
		kept := slices.Collect(recent.All())
		if len(kept) > 3 {
			kept = kept[len(kept)-3:]
			recent.Replace(kept)
		}
		out := keyItems{Key: label(key)}
		for _, element := range kept {
			out.Items = append(out.Items, element.Item)
		}
		emit(out)
		return nil
	},
}

type (
	count  struct{ N int64 }
	change struct {
		Item  *string
		Delta *int64
	}
	itemCount struct {
		Key  string
		Item *string
		N    int64
	}
)

var counts = wasmill.NewMap[item, count]("counts")

var itemCounts = wasmill.Handlers[change, itemCount]{
	State: []wasmill.Variable{counts},
	OnRows: func(key wasmill.Key, rows iter.Seq[change], emit func(itemCount)) error {
		deltas := map[string]int64{}
		for row := range rows {
			if row.Item != nil && row.Delta != nil {
				deltas[*row.Item] += *row.Delta
			}
		}
		for name, delta := range deltas {
			if old, _ := counts.Get(item{&name}); old.N+delta > 0 {
				counts.Set(item{&name}, count{old.N + delta})
			} else {
				counts.Delete(item{&name})
			}
		}
		for entry, value := range counts.All() {
			emit(itemCount{label(key), entry.Item, value.N})
		}
		return nil
	},
}

type (
	event  struct{ Ts *time.Time }
	span   struct{ FirstMs, LastMs, N int64 }
	closed struct {
		Key                           string
		FirstSeen, LastSeen, ClosedAt time.Time
		N                             int64
	}
)

var idling struct {
	GapMs int64 `wasmill:",required"`
}

var session = wasmill.NewValue[span]("session")

var idleSessions = wasmill.Handlers[event, closed]{
	State: []wasmill.Variable{session},
	OnRows: func(_ wasmill.Key, rows iter.Seq[event], _ func(closed)) error {
		old, existed := session.Get()
		now := old
		for row := range rows {
			if row.Ts == nil {
				continue
			}
			millis := row.Ts.UnixMilli()
			if now.N == 0 {
				now = span{millis, millis, 0}
			}
			now = span{min(now.FirstMs, millis), max(now.LastMs, millis), now.N + 1}
		}
		if now == old {
			return nil
		}
		if existed {
			wasmill.DeleteTimer(time.UnixMilli(old.LastMs + idling.GapMs))
		}
		session.Set(now)
		wasmill.RegisterTimer(time.UnixMilli(now.LastMs + idling.GapMs))
		return nil
	},
	OnTimer: func(key wasmill.Key, expiry time.Time, emit func(closed)) error {
		ended, _ := session.Get()
		session.Clear()
		emit(closed{label(key), time.UnixMilli(ended.FirstMs), time.UnixMilli(ended.LastMs), expiry, ended.N})
		return nil
	},
}
