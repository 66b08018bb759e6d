package session

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/bulklink"
	"github.com/cqlguard/cqlguard/internal/cql"
)

// A token is a signature followed by the server's paging state.
const (
	signatureSize = 16
	// maxTokenSize fits a state with the longest partition and clustering keys.
	maxTokenSize = 192 << 10
)

var errForeignToken = fmt.Errorf("%w: it is damaged, or belongs to another query; start again from the first page", ErrBadPageToken)

// Page returns one page of q, mapped as by [One], and the token for the next. Pass
// "" for the first page. next is "" after the last, which may be empty.
//
// A token is safe in a URL and valid in any process with the same
// [Config.PageKey], for the same statement and values. Anything else is
// [ErrBadPageToken], and does not reach the server. It is not encrypted: it
// holds the primary key of the page's last row.
func Page[T any](ctx context.Context, q Query, token string) (rows []T, next string, err error) {
	if q.answerBulk(ctx) {
		return nil, "", nil
	}
	c, err := q.open()
	if err != nil {
		return nil, "", err
	}
	defer c.close()
	if c.statement.Kind != cql.Select {
		return nil, "", c.fail(ErrInvalidQuery, errors.New("only a SELECT has pages: run it with Exec"))
	}
	if q.pageSize == Unpaged {
		return nil, "", c.fail(ErrInvalidQuery, errors.New("an Unpaged query has no pages: give it a LIMIT and use All, or give PageSize a number"))
	}
	c.request.RangeToken = bulklink.Token(ctx)
	if err := c.resume(token); err != nil {
		return nil, "", c.fail(err)
	}
	if err := c.start(ctx); errors.Is(err, ErrBadPageToken) {
		return nil, "", c.fail(errForeignToken) // no host had a part in it
	} else if err != nil {
		return nil, "", err
	}

	rows, mapper := []T{}, mapperFor[T](c)
	found, err := c.next(ctx)
	if found {
		// The count is the server's word, so it is trusted only so far.
		rows = make([]T, 0, min(c.runner.Answer.Reply.Rows.NumRows(), defaultPageSize))
	}
	for ; found; found = c.page.Next() {
		var zero T
		rows = append(rows, zero) // mapped in place, or each row would be allocated twice
		if err := mapper.Map(&c.page, &rows[len(rows)-1]); err != nil {
			return nil, "", c.scanError(err)
		}
	}
	if err = cmp.Or(err, c.wrap(c.page.Err())); err != nil {
		return nil, "", err
	}
	if state := c.request.PageState; c.morePages() {
		next = base64.RawURLEncoding.EncodeToString(append(c.sign(state), state...))
	}
	return rows, next, nil
}

// resume sets the request to start where token says.
func (c *cursor) resume(token string) error {
	if token == "" {
		return nil
	}
	if len(token) > maxTokenSize {
		return errForeignToken
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(token)
	if err != nil || len(raw) <= signatureSize {
		return errForeignToken
	}
	signature, state := raw[:signatureSize], raw[signatureSize:]
	c.request.PageState = state
	// The values can be compared only once a node has given their types.
	c.request.Verify = func() error {
		if !hmac.Equal(signature, c.sign(state)) {
			return errForeignToken
		}
		return nil
	}
	return nil
}

func (c *cursor) sign(state []byte) []byte {
	mac := hmac.New(sha256.New, c.session.cfg.PageKey)
	fmt.Fprintf(mac, "%q", c.keyspace())
	c.request.Identify(mac)
	mac.Write(state)
	return mac.Sum(nil)[:signatureSize]
}
