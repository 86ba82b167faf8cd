package enforce

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/capdock/capdock/capability"
)

// A renewal moves a stream from one token to the next.
type renewal struct {
	source capability.Source

	mu    sync.Mutex
	tried string // the last token that was checked, so that each costs one check and one record
}

// RenewFrom lets a stream outlast token, with which it began. Whenever source gives a new token that
// passes all the checks of the call, the stream goes on under that one. The source is asked several
// times a second, so it must remember its answers.
func (in permitInternals) RenewFrom(token capability.Token, source capability.Source) {
	p := in.p
	p.renewal.Store(&renewal{source: source, tried: token.Encode()})
	p.watchers.Go(func() {
		ticks := time.NewTicker(watchInterval)
		defer ticks.Stop()
		for {
			select {
			case <-p.ctx.Done():
				return
			case <-ticks.C:
				_ = p.renew() // the token in force lasts until it expires, and then Live says why
			}
		}
	})
}

// inForce returns what the token says under which the call runs now.
func (p *Permit) inForce() capability.Contents {
	if renewed := p.renewed.Load(); renewed != nil {
		return *renewed
	}
	return p.token
}

// renew puts the source's token in force, if it is new and passes. Once the old one has expired, a token
// that was refused before gets another try, since the fault may have been the store's or the daemon's.
func (p *Permit) renew() error {
	r := p.renewal.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	lapsed := p.checkInForce()
	if lapsed != nil && !hasExpired(lapsed) {
		return lapsed // no other token makes up for a revocation
	}
	token, err := r.source(p.ctx)
	if err != nil || token.Encode() == r.tried && lapsed == nil {
		return err
	}
	r.tried = token.Encode()
	return p.adopt(token)
}

// adopt makes the call's checks anew with another token, on the container as it is now.
func (p *Permit) adopt(token capability.Token) error {
	request := *p.request
	request.Approvals = nil // they were for the first token, and are spent
	var resolve Resolver
	if id := request.Container.ID; id != "" {
		resolve = func(ctx context.Context) (Container, error) { return p.findByID(ctx, id) }
	}
	d := decision{e: p.e, request: &request, named: p.named, id: p.id}
	err := d.decide(p.ctx, token, resolve)
	if err == nil {
		err = d.pay(p.ctx)
	}
	if err == nil {
		err = cmp.Or(d.write(p.ctx, d.record(EventRenewed)), d.checkLive(p.ctx))
	}
	switch {
	case err == nil:
		p.renewed.Store(&d.token)
	case p.ctx.Err() == nil && errors.Is(err, ErrDenied):
		return d.auditDecision(p.ctx, err)
	}
	return err
}

func (p *Permit) checkInForce() error {
	d := decision{e: p.e, request: p.request, named: p.named, token: p.inForce()}
	return d.nameCall(d.checkLive(p.ctx))
}

func hasExpired(err error) bool {
	denial, ok := errors.AsType[*Denial](err)
	return ok && denial.Code == CodeExpired
}
