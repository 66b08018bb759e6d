package codec

// GocqlError holds the error that gocql itself returns for a value. Its own text
// leaves that out, because gocql's may quote the value.
type GocqlError struct{ Err error }

func (*GocqlError) Error() string {
	return "gocql refuses it; its message may hold data, so reach it by unwrapping this error"
}

// Unwrap returns gocql's error.
func (e *GocqlError) Unwrap() error { return e.Err }

// explainedRefusal is a refusal by gocql for which there are words that hold no data.
func explainedRefusal(text string, gocqls error) error {
	return &hiddenError{text: text, cause: &GocqlError{gocqls}}
}

func (c *Cache) asGocql() bool { return c != nil && c.GocqlValues }
