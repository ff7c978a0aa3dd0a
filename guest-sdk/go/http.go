package wasmill

import (
	"encoding/json"
	"fmt"
)

// Request is an HTTP request. The SDK does without net/http, which would triple a module's size.
type Request struct {
	// Method is GET if it is empty.
	Method, URL string
	Headers     map[string]string
	Body        []byte
}

// Response is the answer to a Request.
type Response struct {
	Status int
	// Headers have their names in lower case. The values of a repeated one are joined by commas.
	Headers map[string]string
	Body    []byte
}

// Fetch sends a request to an origin that the operator has granted with --allow-http. Every status
// is a response. The error for a lost connection or a time-out is Retryable.
func Fetch(request Request) (*Response, error) {
	if request.Method == "" {
		request.Method = "GET"
	}
	return hostFetch(request)
}

// PostJSON sends a value as JSON. The error is also the response's Err.
func PostJSON(url string, value any) (*Response, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	response, err := Fetch(Request{"POST", url, map[string]string{"content-type": "application/json"}, body})
	if err != nil {
		return nil, err
	}
	return response, response.Err()
}

// Err is nil for a 2xx status, and Retryable for 408, 429 and 5xx.
func (r *Response) Err() error {
	if r.Status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("the server answered %d: %.200s", r.Status, r.Body)
	if r.Status == 408 || r.Status == 429 || r.Status >= 500 {
		return Retryable(err)
	}
	return err
}
