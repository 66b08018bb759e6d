package codec

import (
	"flag"
	"reflect"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"pgregory.net/rapid"
)

func TestRoundTrip(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(t, seed.Value.Set("1"))
	}
	type record struct {
		Text   *string
		Blob   []byte
		Small  int16
		Big    int64
		Varint uint64
		ID     gocql.UUID
		At     time.Time
		Homes  map[int32][]address
	}
	columns := cols(col("text", tText), col("blob", tBlob), col("small", tSmall), col("big", tBigint),
		col("varint", tVarint), col("id", tUUID), col("at", tStamp), col("homes", mapOf(tInt, listOf(tAddress))))
	homes := rapid.MapOf(rapid.Int32(), rapid.SliceOf(rapid.Custom(func(t *rapid.T) address {
		return address{rapid.String().Draw(t, "street"), int(rapid.Int32().Draw(t, "zip"))}
	})))
	var cache Cache
	values, page, mapper := Values{Cache: &cache}, Page{Cache: &cache}, NewMapper[record](&cache, false)

	rapid.Check(t, func(t *rapid.T) {
		want := record{
			Text:   rapid.Ptr(rapid.String(), true).Draw(t, "text"),
			Blob:   rapid.SliceOf(rapid.Byte()).Draw(t, "blob"),
			Small:  rapid.Int16().Draw(t, "small"),
			Big:    rapid.Int64().Draw(t, "big"),
			Varint: rapid.Uint64().Draw(t, "varint"),
			ID:     rapid.Make[gocql.UUID]().Draw(t, "id"),
			At:     time.UnixMilli(rapid.Int64().Draw(t, "at")).UTC(),
			Homes:  homes.Draw(t, "homes"),
		}
		if err := values.Encode(columns, []any{want.Text, want.Blob, want.Small, want.Big, want.Varint, want.ID, want.At, want.Homes}); err != nil {
			t.Fatal(err)
		}
		row := make([][]byte, len(columns))
		for i := range row {
			row[i] = values.Bytes(i)
		}
		page.Reset(&fakeSource{columns: columns, rows: [][][]byte{row}})
		page.Next()
		var got record
		if err := mapper.Map(&page, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}
