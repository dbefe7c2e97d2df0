package rendezvous

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/platform/kernel"
)

// The pause between tries doubles from the first to the last.
const firstPause, lastPause = 10 * time.Millisecond, time.Second

// follow asks rank 0 for the id until it answers. It may not have started yet, nor its name be known.
func follow(ctx context.Context, g driver.Group) ([]byte, error) {
	detail := "rank 0 did not answer, or was waiting for another"
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		id, err := ask(ctx, g)
		if err == nil || errors.Is(err, kernel.ErrInvalid) {
			return id, err
		}
		if ctx.Err() == nil {
			detail = fmt.Sprint("asking rank 0: ", err)
		}
		select {
		case <-ctx.Done():
			return nil, gaveUp(ctx, g, detail)
		case <-time.After(pause):
		}
	}
}

func ask(ctx context.Context, g driver.Group) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", g.Address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	stop := closeWith(ctx, conn)
	defer stop()

	hello := greeting{magic, uint32(g.Rank), uint32(g.Size)}
	if err := binary.Write(conn, binary.LittleEndian, hello); err != nil {
		return nil, err
	}
	var reply answer
	if err := binary.Read(conn, binary.LittleEndian, &reply); err != nil {
		return nil, err
	}
	switch {
	case reply.Magic != magic:
		return nil, errors.New("another program listens there")
	case int(reply.Size) != g.Size:
		return nil, fmt.Errorf("%w: rank 0's group has %d ranks, not %d", kernel.ErrInvalid, reply.Size, g.Size)
	}
	id := make([]byte, reply.IDLen)
	_, err = io.ReadFull(conn, id)
	return id, err
}
