package onnx

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/platform"
)

// Profile measures the device's time for each node of the graph that [Session.Run] would replay for these inputs. The
// origins of each are the nodes of the model that it computes. It waits for the device, and changes neither the inputs
// nor the session. On a simulator it lists the nodes, with no times, and does not run the model.
func (session *Session) Profile(
	ctx context.Context, stream *platform.Stream, inputs Inputs,
) (*platform.Profile, error) {
	if err := session.life.enter(); err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	defer session.life.leave()
	r, err := session.newRequest(ctx, stream, inputs)
	if err != nil {
		return nil, err
	}
	defer r.free()
	profile, err := session.runner.Profile(ctx, stream, r.call)
	if err != nil {
		return nil, fromRunner(err)
	}
	return profile, nil
}
