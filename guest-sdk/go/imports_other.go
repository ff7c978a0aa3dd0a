//go:build !wasm

package wasmill

// Outside the sandbox there is no host. These let a project compile for editors and for `go test`.

import (
	"errors"
	"log"
)

var errNoHost = errors.New("this works only inside wasmill; run the function with `wasmill test`")

func hostLog(_ Level, message string)           { log.Print(message) }
func hostFetch(Request) (*Response, error)      { return nil, errNoHost }
func hostFlush(effects)                         { panic(errNoHost) }
func hostNextRows() (table, bool)               { panic(errNoHost) }
func hostRead(int, int, []byte) (table, []byte) { panic(errNoHost) }
func hostLookup(int, int, table) (table, bool)  { panic(errNoHost) }
