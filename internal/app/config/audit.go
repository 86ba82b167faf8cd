package config

import (
	"context"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/auditfile"
)

// openAudit sets a guard's Audit and CheckAudit.
func (s *System) openAudit(g *Guard) error {
	path := g.Config.Audit
	g.CheckAudit = func(context.Context) error { return nil }
	if path == "" {
		return nil
	}
	file, err := auditfile.Open(path)
	if err != nil {
		g.Audit = func(context.Context, enforce.Record) error { return err }
		g.CheckAudit = func(context.Context) error { return err }
		return err
	}
	g.CheckAudit = file.Check
	g.Audit = func(ctx context.Context, record enforce.Record) error {
		err := file.Append(ctx, record)
		if err != nil && s.AuditFailed != nil {
			s.AuditFailed(path, err)
		}
		return err
	}
	return nil
}
