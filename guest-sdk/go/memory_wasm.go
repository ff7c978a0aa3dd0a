package wasmill

// Values cross the boundary in the component model's canonical ABI. In its 32-bit memory each of
// our records is a run of words, so they are lowered to []uint32 and lifted from it.

import (
	"strings"
	"unsafe"
)

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// The host may not be called while it allocates in the guest, and Go's collector reads the clock.
// So the host allocates in this inbox, outside Go's heap, and what it sends is copied out at once.
// The collector then runs as usual, even in the middle of a long call.
var inbox struct {
	start      unsafe.Pointer
	used, size uintptr
	// Until Go has started, the WASI adapter is the one allocating, and it keeps what it gets.
	isOpen bool
}

func init() { inbox.isOpen = true }

//go:wasmexport cabi_realloc
//go:nosplit
func allocate(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	if !inbox.isOpen {
		return sbrk(uintptr(size))
	}
	aligned := (uintptr(size) + 7) &^ 7
	if inbox.start == nil || inbox.used+aligned > inbox.size {
		// The smaller inbox is never freed. Doubling keeps all such within the size of the last.
		inbox.used, inbox.size = 0, max(2*inbox.size, aligned, 1<<16)
		// Growing the goroutine's stack to make this call may read the clock too.
		pauseClock(true)
		inbox.start = sbrk(inbox.size)
		pauseClock(false)
	}
	if inbox.start == nil {
		panic("out of memory")
	}
	place := unsafe.Add(inbox.start, inbox.used)
	inbox.used += aligned
	copy(unsafe.Slice((*byte)(place), size), unsafe.Slice((*byte)(old), oldSize))
	return place
}

// pinned keeps what the host is given on the heap, and alive, until it has been read.
var pinned []unsafe.Pointer

// settle says that both sides have read all that the other has sent.
func settle() {
	clear(pinned)
	pinned, inbox.used = pinned[:0], 0
}

func addressOf[T any](items []T) uint32 {
	if len(items) == 0 {
		return 0
	}
	pinned = append(pinned, unsafe.Pointer(&items[0]))
	return uint32(uintptr(unsafe.Pointer(&items[0])))
}

type words []uint32

// address is aligned for any record, even one that holds a u64.
func (w words) address() uint32 {
	aligned := make([]uint64, (len(w)+1)/2)
	copy(unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(aligned))), len(w)), w)
	return addressOf(aligned)
}

func (w words) number(n int) words { return append(w, uint32(n)) }

func (w words) flag(isSet bool) words {
	if isSet {
		return append(w, 1)
	}
	return append(w, 0)
}

func (w words) bytes(data []byte) words { return append(w, addressOf(data), uint32(len(data))) }

func (w words) text(text string) words { return w.bytes([]byte(strings.ToValidUTF8(text, "\uFFFD"))) }

func list[T any](w words, items []T, lower func(words, T) words) words {
	var flat words
	for _, item := range items {
		flat = lower(flat, item)
	}
	return append(w, flat.address(), uint32(len(items)))
}

func (w words) table(t table) words { return list(w.number(t.rows), t.buffers, words.bytes) }

func (w words) ownedRows(rows ownedRows) words { return w.table(rows.table).bytes(rows.owners) }

func (w words) failure(f failure) words { return w.text(f.message).flag(f.retryable) }

func (w words) effects(e effects) words {
	return list(w.ownedRows(e.output), e.writes, func(w words, changes writes) words {
		return w.number(changes.variable).bytes(changes.operations).ownedRows(changes.rows)
	})
}

func at[T any](address, length uint32) []T {
	if length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), length)
}

func liftBytes(address, length uint32) []byte { return append([]byte{}, at[byte](address, length)...) }

func liftText(address, length uint32) string { return string(at[byte](address, length)) }

func liftTable(rows, buffers, count uint32) table {
	t := table{rows: int(rows)}
	for _, buffer := range at[[2]uint32](buffers, count) {
		t.buffers = append(t.buffers, liftBytes(buffer[0], buffer[1]))
	}
	return t
}
