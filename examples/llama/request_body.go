package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync/atomic"
	"unicode/utf8"
)

const (
	maxBodyBytes = 1 << 20
	// Every body may have smallBodyBytes, so that stalled clients cannot keep a small request out.
	smallBodyBytes = 16 << 10
	// sharedBodyBytes is what all bodies together may have beyond that.
	sharedBodyBytes = 32 << 20
)

var errBodyBudget = errors.New("the server is reading too many large requests")

// A bodyBudget counts the part of sharedBodyBytes that is in use.
type bodyBudget struct{ used atomic.Int64 }

func (b *bodyBudget) meter(body io.Reader) *meteredBody {
	return &meteredBody{body: body, budget: b}
}

// A meteredBody charges a budget for bytes as they arrive, so a length that is only announced costs nothing.
type meteredBody struct {
	body          io.Reader
	budget        *bodyBudget
	read, charged int64
}

// Read fails with errBodyBudget once the budget is spent.
func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	m.read += int64(n)
	due := m.read - smallBodyBytes - m.charged
	if due <= 0 {
		return n, err
	}
	m.charged += due
	used := m.budget.used.Add(due)
	if used > sharedBodyBytes {
		m.release() // at once, so that the other bodies can finish
		return n, errBodyBudget
	}
	return n, err
}

// release gives back what the body was charged. Calling it again does nothing.
func (m *meteredBody) release() {
	m.budget.used.Add(-m.charged)
	m.charged = 0
}

type generateBody struct {
	Prompt       *string `json:"prompt"`
	MaxNewTokens *int    `json:"max_new_tokens"`
}

// readBody reads to the end, after which the server notices a client that goes away.
func readBody(r io.Reader) (body generateBody, _ error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return body, err
	}
	data = bytes.TrimPrefix(data, byteOrderMark)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	switch {
	case err != nil:
		return body, err
	case !json.Valid(data):
		return body, errors.New("something follows the object")
	case !utf8.Valid(data):
		return body, errors.New("it is not UTF-8")
	case body.Prompt == nil:
		return body, errors.New("it has no prompt")
	}
	return body, nil
}
