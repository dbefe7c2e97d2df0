package rendezvous

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/reprise/reprise/platform/driver"
)

// greetingTimeout is how long a caller that says nothing may hold a connection.
const greetingTimeout = 10 * time.Second

// A leader is rank 0, while it waits for the others.
type leader struct {
	size     int
	complete chan struct{} // closed once all are waiting, after which waiting does not change

	mu      sync.Mutex
	waiting map[int]net.Conn // by rank
}

func lead(ctx context.Context, g driver.Group, newID func() ([]byte, error)) ([]byte, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listenAddress(g.Address))
	if err != nil && ctx.Err() != nil {
		return nil, gaveUp(ctx, g, "rank 0 had not begun to listen")
	}
	if err != nil {
		return nil, err
	}
	l := &leader{size: g.Size, complete: make(chan struct{}), waiting: map[int]net.Conn{}}
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	refused := make(chan error, 1)
	callers.Go(func() { refused <- l.accept(ctx, listener, &callers) })

	select {
	case <-l.complete:
	case err = <-refused:
	case <-ctx.Done():
		err = gaveUp(ctx, g, fmt.Sprint("the missing ranks include ", l.someMissing()))
	}
	_ = listener.Close() // it has nothing to flush
	if err != nil {
		return nil, err
	}
	id, err := newID()
	if err != nil {
		return nil, err
	}
	return id, l.answerAll(id)
}

// listenAddress keeps a loopback address, and otherwise takes every interface. The others may know this machine by an
// address that is translated, or by a name that means loopback here.
func listenAddress(address string) string {
	host, port, _ := net.SplitHostPort(address) // Meet has checked it
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return address
	}
	return ":" + port
}

func (l *leader) accept(ctx context.Context, listener net.Listener, callers *sync.WaitGroup) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		callers.Go(func() {
			defer func() { _ = conn.Close() }()
			stop := closeWith(ctx, conn)
			defer stop()
			l.serve(conn)
		})
	}
}

// serve counts a rank as present for as long as its connection is open. It drops any other caller.
func (l *leader) serve(conn net.Conn) {
	var hello greeting
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout)) // if it fails, so does the read
	err := binary.Read(conn, binary.LittleEndian, &hello)
	if err != nil || hello.Magic != magic {
		return
	}
	if int(hello.Size) != l.size {
		_ = l.answer(conn, nil) // the caller reports the mistake
		return
	}
	rank := int(hello.Rank)
	wasMissing := l.arrive(rank, conn)
	if !wasMissing {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	_, _ = conn.Read(make([]byte, 1)) // a rank sends no more, so this returns when either side hangs up
	l.leave(rank)
}

func (l *leader) isComplete() bool { return len(l.waiting) == l.size-1 }

// arrive marks the rank as waiting, and reports whether it was one of those missing.
func (l *leader) arrive(rank int, conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if rank < 1 || rank >= l.size || l.waiting[rank] != nil {
		return false
	}
	l.waiting[rank] = conn
	if l.isComplete() {
		close(l.complete)
	}
	return true
}

func (l *leader) leave(rank int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isComplete() {
		delete(l.waiting, rank)
	}
}

// someMissing returns the first few ranks that are not waiting.
func (l *leader) someMissing() (ranks []int) {
	const few = 16
	l.mu.Lock()
	defer l.mu.Unlock()
	for rank := 1; rank < l.size && len(ranks) < few; rank++ {
		if l.waiting[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (l *leader) answerAll(id []byte) error {
	for rank, conn := range l.waiting {
		if err := l.answer(conn, id); err != nil {
			return fmt.Errorf("%w: rank %d has gone: %w", driver.ErrPeer, rank, err)
		}
	}
	return nil
}

func (l *leader) answer(conn net.Conn, id []byte) error {
	message, err := binary.Append(nil, binary.LittleEndian, answer{magic, uint32(l.size), uint16(len(id))})
	if err != nil {
		return err
	}
	_, err = conn.Write(append(message, id...))
	return err
}
