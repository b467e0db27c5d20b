package writer

import "context"

// Fail makes the view errored without running it, for a cause that lies
// outside a run. Its rows stay.
func (k *Keeper) Fail(ctx context.Context, cause error) Result {
	r := &run{Keeper: k}
	r.conclude(ctx, cause)
	return r.result
}
