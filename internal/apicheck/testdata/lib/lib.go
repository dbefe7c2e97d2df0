// Package lib has one declaration of each kind, for the tests to change.
package lib

import "example.com/m/internal/hidden"

const Limit = 8

type Mode int

const (
	Read Mode = iota
	Write
)

func (Mode) String() string { return "" }

func (Mode) isOption() {}

var Default *File

var Events <-chan int

type Bytes = []byte

type Config = hidden.Settings

type base struct{ ID int }

func (base) Kind() int { return 0 }

type File struct {
	base
	Name string `json:"name"`
	size int
}

func Open(name string, flags ...int) (*File, error) { return nil, nil }

func (*File) Close() error { return nil }

type cursor struct{}

func (cursor) Next() {}

func Scan() cursor { return cursor{} }

type Reader interface{ Read() int }

type Option interface{ isOption() }

type Sealed interface{ seal() }

type Number interface{ ~int | float32 }

func First[T any](items []T) T { return items[0] }

type Box[T any] struct{}

func (Box[T]) Get() (value T) { return value }
