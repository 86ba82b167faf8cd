package sqldb

import "reflect"

const (
	pgxDriver = "github.com/jackc/pgx/v5/stdlib"

	// Two values of pgx.QueryExecMode, which are the two that send each statement whole.
	pgxExec           = 4
	pgxSimpleProtocol = 5
)

// pgxOptions returns the argument that keeps pgx from preparing a statement, or nil for a connection of
// any other driver. By default pgx prepares each statement once and then calls it by name. Behind a pooler
// in transaction mode, such as PgBouncer, the next call may reach a connection that lacks that name.
//
// pgx takes a QueryExecMode as a statement's first argument, which leaves the owner's other queries on
// the pool as they are. Importing the type would link pgx into every program, so this reads it from
// the connection, as driverConn.Conn().Config().DefaultQueryExecMode.
func pgxOptions(driverConn any) []any {
	conn := reflect.ValueOf(driverConn)
	if conn.Kind() != reflect.Pointer || conn.Type().Elem().PkgPath() != pgxDriver {
		return nil
	}
	config := conn.MethodByName("Conn").Call(nil)[0].MethodByName("Config").Call(nil)[0]
	mode := config.Elem().FieldByName("DefaultQueryExecMode")
	if mode.Int() == pgxSimpleProtocol {
		return nil // the owner chose it, perhaps for a proxy that speaks nothing else
	}
	return []any{reflect.ValueOf(pgxExec).Convert(mode.Type()).Interface()}
}
