package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/cqlguard/cqlguard/session"
)

const (
	schema = `
		CREATE TABLE IF NOT EXISTS accounts (name text PRIMARY KEY, password_hash text);
		-- A TTL is harmless here: a token has a partition to itself, so no read passes
		-- over the tombstones of others.
		CREATE TABLE IF NOT EXISTS tokens (digest blob PRIMARY KEY, name text);`

	insertAccount = `INSERT INTO accounts (name, password_hash) VALUES (?, ?) IF NOT EXISTS`
	selectAccount = `SELECT password_hash FROM accounts WHERE name = ?`
	insertToken   = `INSERT INTO tokens (digest, name) VALUES (?, ?) USING TTL ?`
	selectToken   = `SELECT name FROM tokens WHERE digest = ?`
	deleteToken   = `DELETE FROM tokens WHERE digest = ?`

	tokenLife = 24 * time.Hour
)

// store keeps accounts and tokens. It has no retry loop, for the session repeats
// whatever is safe to repeat.
type store struct{ session *session.Session }

// createAccount reports false if the name is taken.
func (s store) createAccount(ctx context.Context, name, hash string) (created bool, err error) {
	created, err = s.session.Query(insertAccount, name, hash).CAS(ctx)
	if !errors.Is(err, session.ErrOutcomeUnknown) {
		return created, err
	}
	// A second insert could find the first, and call the name taken. A serial read
	// tells who has it, since the salt makes this request's hash unique.
	holder, readErr := session.One[string](ctx, s.session.Query(selectAccount, name).Consistency(session.LocalSerial))
	if readErr != nil {
		return false, err // even with no row, for the insert may still be on its way
	}
	return holder == hash, nil
}

func (s store) passwordHash(ctx context.Context, name string) (string, error) {
	return session.One[string](ctx, s.session.Query(selectAccount, name))
}

func (s store) issueToken(ctx context.Context, name string) (string, error) {
	token := rand.Text()
	return token, s.session.Query(insertToken, digest(token), name, int(tokenLife.Seconds())).Exec(ctx)
}

func (s store) tokenOwner(ctx context.Context, token string) (string, error) {
	return session.One[string](ctx, s.session.Query(selectToken, digest(token)))
}

func (s store) revokeToken(ctx context.Context, token string) error {
	return s.session.Query(deleteToken, digest(token)).Exec(ctx)
}

// digest is stored in place of a token, so that a copy of the table logs nobody in.
func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
