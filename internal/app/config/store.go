package config

import (
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"github.com/capdock/capdock/internal/strictyaml"
)

// idleConnections covers the store's readers and writers, so that a busy server does not reconnect.
const idleConnections = 20

// A Store says where durable state is kept. At most one field is set. A PostgreSQL connection string
// may hold a password, so only its whereabouts are here.
type Store struct {
	SQLite       string `yaml:"sqlite"`
	PostgresEnv  string `yaml:"postgres_env"`
	PostgresFile string `yaml:"postgres_file"`
}

func (k *checker) store(written *Store) (s Store) {
	if written == nil {
		return s
	}
	at := top("store")
	switch w := *written; {
	case strings.Contains(w.SQLite+w.PostgresFile, "://") || strings.Contains(w.SQLite+w.PostgresFile, "password="):
		k.Addf(at, "takes a path; put a connection string in the file that postgres_file names, or in the variable that postgres_env names")
	case w.SQLite != "" && w == Store{SQLite: w.SQLite}:
		s.SQLite = k.output(at.Key("sqlite"), w.SQLite)
	case w.PostgresFile != "" && w == Store{PostgresFile: w.PostgresFile}:
		s.PostgresFile = k.path(at.Key("postgres_file"), w.PostgresFile)
	case w.PostgresEnv != "" && w == Store{PostgresEnv: w.PostgresEnv}:
		k.variable(at.Key("postgres_env"), w.PostgresEnv)
		s = w
	default:
		k.Addf(at, "needs exactly one of sqlite, postgres_env and postgres_file")
	}
	return s
}

// String names the store, and shows no password.
func (s Store) String() string {
	switch {
	case s.SQLite != "":
		return "SQLite in " + s.SQLite
	case s.PostgresFile != "":
		return "PostgreSQL from the file " + s.PostgresFile
	case s.PostgresEnv != "":
		return "PostgreSQL from the variable " + s.PostgresEnv
	}
	return "none"
}

func (s Store) open() (db *sql.DB, err error) {
	driver, address := "pgx", s.postgres
	if s.SQLite != "" {
		driver, address = "sqlite", s.sqlite
	}
	dsn, err := address()
	if err != nil {
		return nil, err
	}
	if db, err = sql.Open(driver, dsn); err != nil {
		return nil, errors.New("the connection string is not valid (it is not shown, as it may hold a password)")
	}
	db.SetMaxIdleConns(idleConnections)
	return db, nil
}

// sqlite makes the file, which SQLite would let everyone read. It leaves one that exists unopened,
// because closing any descriptor of a file drops all of this process's locks on it.
func (s Store) sqlite() (string, error) {
	f, err := os.OpenFile(s.SQLite, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return "file:" + (&url.URL{Path: filepath.ToSlash(s.SQLite)}).EscapedPath(), nil
}

func (s Store) postgres() (dsn string, err error) {
	data := []byte(os.Getenv(s.PostgresEnv))
	if s.PostgresFile != "" {
		if data, err = strictyaml.ReadFile(s.PostgresFile); err != nil {
			return "", err
		}
	}
	// With no string, the driver would try a server of its own choosing.
	if dsn = Trim(data); dsn == "" {
		return "", errors.New("it is empty; put a connection string there, such as postgres://user@host/database")
	}
	return dsn, nil
}
