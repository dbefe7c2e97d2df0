// Command pytorch is a shared library through which Python passes tensors to Reprise and back, with no copy.
// reprise.py binds it with ctypes, and round_trip.py tests it against PyTorch on a GPU.
//
//	go build -tags cuda -buildmode c-shared -o libreprise.so .
//	python3 round_trip.py ./libreprise.so
package main

func main() {}
