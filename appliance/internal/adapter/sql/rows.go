//go:build !slim

package sql

import (
	"bytes"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice/sluice/appliance/internal/adapter"
)

// appendRow writes a row, in the server's text, as a JSON object. Numbers keep
// every digit, and times are spelled as XML Schema and RFC 3339 do.
func appendRow(dst []byte, columns []pgconn.FieldDescription, values [][]byte) []byte {
	dst = append(dst, '{')
	for i, value := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendValue(append(adapter.AppendString(dst, columns[i].Name), ':'), columns[i].DataTypeOID, value)
	}
	return append(dst, '}')
}

func appendValue(dst []byte, oid uint32, value []byte) []byte {
	if value == nil {
		return append(dst, "null"...)
	}
	switch oid {
	case pgtype.BoolOID:
		if string(value) == "t" {
			return append(dst, "true"...)
		}
		return append(dst, "false"...)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID:
		if json.Valid(value) { // NaN and Infinity are not
			return append(dst, value...)
		}
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		value = bytes.Replace(value, []byte(" "), []byte("T"), 1)
		if n := len(value); oid == pgtype.TimestamptzOID && n > 3 && (value[n-3] == '+' || value[n-3] == '-') {
			value = append(value, ":00"...)
		}
	}
	return adapter.AppendString(dst, string(value))
}
