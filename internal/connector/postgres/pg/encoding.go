package pg

// rawEncoding is that of a database that stores whatever bytes it is given.
const rawEncoding = "SQL_ASCII"

// clientEncoding is UTF8 unless the database has no encoding to convert from. It would then refuse to
// send or take bytes that it can hold.
func (c *Conn) clientEncoding() string {
	if c.PgConn().ParameterStatus("server_encoding") == rawEncoding {
		return rawEncoding
	}
	return "UTF8"
}

// IsBadCharacter reports whether a server has refused bytes that are not valid in an encoding, or that it cannot convert.
func IsBadCharacter(err error) bool {
	const invalid, untranslatable = "22021", "22P05"
	return Code(err) == invalid || Code(err) == untranslatable
}
