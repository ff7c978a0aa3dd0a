package wasmill

import (
	"errors"
	"slices"
	"time"
)

// The tags of a result.
const (
	okTag = iota
	errorTag
)

func (w words) signature(f *Function) words {
	w = append(w, f.kind).text(f.input.columns()).text(f.output.columns())
	w = list(w, f.state, func(w words, v Variable) words {
		declared := v.declaration()
		w = append(w.text(declared.name), declared.kind).text(declared.key.columns()).text(declared.value.columns())
		const padding = 0
		ttl := uint64(declared.ttl().Milliseconds())
		return append(w, padding, uint32(ttl), uint32(ttl>>32))
	})
	return w.flag(f.initial != nil).text(f.initial.columns())
}

//go:wasmexport wasmill:abi/functions@1.0.0#describe
func exportDescribe() uint32 {
	return list(nil, functions, func(w words, f *Function) words {
		w = list(w.text(f.name).text(f.doc), f.listParams(), func(w words, p param) words {
			return w.text(p.name).text(p.typeName).flag(p.required)
		})
		return list(w.signature(f), nil, words.text)
	}).address()
}

//go:wasmexport wasmill:abi/functions@1.0.0#configure
func exportConfigure(name, nameLength, params, paramsLength uint32) uint32 {
	isWanted := func(f *Function) bool { return f.name == liftText(name, nameLength) }
	current.function = functions[slices.IndexFunc(functions, isWanted)]
	if failed := attempt(func() error { return current.function.readParams(liftText(params, paramsLength)) }); failed != nil {
		return words{errorTag}.text(failed.message).address()
	}
	return words{okTag}.signature(current.function).address()
}

//go:wasmexport wasmill:abi/functions@1.0.0#start
func exportStart(id, idLength, partition, input, inputLength, key, keyLength, _, _ uint32) uint32 {
	context.QueryID, context.Partition = liftText(id, idLength), int(partition)
	current.start(liftText(input, inputLength), liftText(key, keyLength))
	return words{okTag}.address()
}

func setMoment(batch uint64, now int64, hasWatermark uint32, watermark int64) {
	context.BatchID, context.Time, context.Watermark = batch, fromMillis(now), time.Time{}
	if hasWatermark == 1 {
		context.Watermark = fromMillis(watermark)
	}
}

// respond runs the user's code, once the arguments have been lifted, and lowers the result.
func respond(work func() error, success func(words) words) uint32 {
	settle()
	if failed := attempt(work); failed != nil {
		return words{errorTag}.failure(*failed).address()
	}
	return success(words{okTag}).address()
}

func outcome(w words) words {
	w = w.number(current.handled).effects(current.takeEffects())
	return list(w, current.failures, func(w words, f itemFailure) words { return w.number(f.item).failure(f.failure) })
}

//go:wasmexport wasmill:abi/functions@1.0.0#transform
func exportTransform(batch uint64, now int64, hasWatermark uint32, watermark int64, rows, buffers, count uint32) uint32 {
	setMoment(batch, now, hasWatermark, watermark)
	input := liftTable(rows, buffers, count)
	return respond(func() error { return current.transform(input) }, outcome)
}

//go:wasmexport wasmill:abi/functions@1.0.0#process
func exportProcess(
	batch uint64, now int64, hasWatermark uint32, watermark int64,
	phase, keys, keyBuffers, keyCount, offsets, offsetsLength, rows, rowBuffers, rowCount, more, values, valueCount uint32,
) uint32 {
	setMoment(batch, now, hasWatermark, watermark)
	g := groups{
		phase:   phase,
		keys:    liftTable(keys, keyBuffers, keyCount),
		rows:    liftTable(rows, rowBuffers, rowCount),
		offsets: liftBytes(offsets, offsetsLength),
		more:    more == 1,
	}
	for _, w := range at[[5]uint32](values, valueCount) {
		g.values = append(g.values, ownedRows{liftTable(w[0], w[1], w[2]), liftBytes(w[3], w[4])})
	}
	return respond(func() error { return current.process(g) }, outcome)
}

//go:wasmexport wasmill:abi/functions@1.0.0#open-partition
func exportOpenPartition(batch uint64, now int64, hasWatermark uint32, watermark int64) uint32 {
	setMoment(batch, now, hasWatermark, watermark)
	isWanted := true
	open := func() (err error) {
		if current.function.open != nil {
			isWanted, err = current.function.open()
		}
		return err
	}
	return respond(open, func(w words) words { return w.flag(isWanted) })
}

//go:wasmexport wasmill:abi/functions@1.0.0#close-partition
func exportClosePartition(batch uint64, now int64, hasWatermark uint32, watermark int64, hasError, message, length uint32) uint32 {
	setMoment(batch, now, hasWatermark, watermark)
	var batchFailure error
	if hasError == 1 {
		batchFailure = errors.New(liftText(message, length))
	}
	finish := func() error {
		if current.function.close == nil {
			return nil
		}
		return current.function.close(batchFailure)
	}
	return respond(finish, func(w words) words { return w })
}
