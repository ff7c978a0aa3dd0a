package wasmill

import (
	"errors"
	"maps"
	"slices"
)

//go:wasmimport wasmill:abi/host@1.0.0 log
func importLog(level, message, length uint32)

//go:wasmimport wasmill:abi/host@1.0.0 fetch
func importFetch(method, methodLength, url, urlLength, headers, headerCount, body, bodyLength, answer uint32)

//go:wasmimport wasmill:abi/host@1.0.0 flush
func importFlush(rows, buffers, bufferCount, owners, ownersLength, writes, writeCount uint32)

//go:wasmimport wasmill:abi/host@1.0.0 next-rows
func importNextRows(answer uint32)

//go:wasmimport wasmill:abi/host@1.0.0 read
func importRead(item, variable, cursor, cursorLength, answer uint32)

//go:wasmimport wasmill:abi/host@1.0.0 lookup
func importLookup(item, variable, rows, buffers, bufferCount, answer uint32)

// answer is where the host puts a result. A tag or a bool fills only the low byte of its word.
var answer [6]uint32

func hostLog(level Level, message string) {
	defer settle()
	w := words{}.text(message)
	importLog(uint32(level), w[0], w[1])
}

func hostFetch(request Request) (*Response, error) {
	defer settle()
	header := func(w words, name string) words { return w.text(name).text(request.Headers[name]) }
	w := words{}.text(request.Method).text(request.URL)
	w = list(w, slices.Sorted(maps.Keys(request.Headers)), header).bytes(request.Body)
	importFetch(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], addressOf(answer[:]))
	if byte(answer[0]) == 1 {
		err := errors.New(liftText(answer[1], answer[2]))
		if byte(answer[3]) == 1 {
			err = Retryable(err)
		}
		return nil, err
	}
	response := &Response{int(uint16(answer[1])), map[string]string{}, liftBytes(answer[4], answer[5])}
	for _, pair := range at[[4]uint32](answer[2], answer[3]) {
		name, value := liftText(pair[0], pair[1]), liftText(pair[2], pair[3])
		if earlier, isRepeated := response.Headers[name]; isRepeated {
			value = earlier + ", " + value
		}
		response.Headers[name] = value
	}
	return response, nil
}

func hostFlush(e effects) {
	defer settle()
	w := words{}.effects(e)
	importFlush(w[0], w[1], w[2], w[3], w[4], w[5], w[6])
}

func hostNextRows() (table, bool) {
	defer settle()
	importNextRows(addressOf(answer[:]))
	return optionalTable()
}

func hostRead(item, variable int, cursor []byte) (page table, next []byte) {
	defer settle()
	importRead(uint32(item), uint32(variable), addressOf(cursor), uint32(len(cursor)), addressOf(answer[:]))
	return liftTable(answer[0], answer[1], answer[2]), liftBytes(answer[3], answer[4])
}

func hostLookup(item, variable int, key table) (table, bool) {
	defer settle()
	w := words{}.table(key)
	importLookup(uint32(item), uint32(variable), w[0], w[1], w[2], addressOf(answer[:]))
	return optionalTable()
}

func optionalTable() (table, bool) {
	if byte(answer[0]) == 0 {
		return table{}, false
	}
	return liftTable(answer[1], answer[2], answer[3]), true
}
