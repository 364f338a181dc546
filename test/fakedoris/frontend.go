package fakedoris

import (
	"encoding/json"
	"net/http"
	"strings"
)

type object = map[string]any

func reply(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func authorized(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	return user == User && password == Password
}

const accessDenied = "Access denied for user '" + User + "@127.0.0.1' (using password: YES)"

func (c *Cluster) frontEnd() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /api/{db}/{table}/_stream_load", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Expect") == "" {
			reply(w, object{"status": "FAILED", "msg": "There is no 100-continue header"})
			return
		}
		c.redirect(w, r)
	})
	mux.HandleFunc("PUT /api/{db}/_stream_load_2pc", c.redirect)
	mux.HandleFunc("GET /api/{db}/get_load_state", c.loadState)
	return mux
}

// redirect sends the client to the BE, with the password in the address as Doris has it.
func (c *Cluster) redirect(w http.ResponseWriter, r *http.Request) {
	if !authorized(r) {
		reply(w, object{"status": "FAILED", "msg": "errCode = 2, detailMessage = " + accessDenied})
		return
	}
	w.Header().Set("Location", strings.Replace(c.be.URL, "://", "://"+User+":"+Password+"@", 1)+r.URL.EscapedPath()+"?")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

func (c *Cluster) loadState(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	db := c.databases[r.PathValue("db")]
	switch {
	case !authorized(r):
		reply(w, object{"msg": "Unauthorized", "code": 401, "data": accessDenied, "count": 0})
	case db == nil:
		reply(w, object{"msg": "Error", "code": 1, "data": "unknown database, database=" + r.PathValue("db"), "count": 0})
	default:
		c.expire(db)
		found := unknown
		if t := db.byLabel(r.URL.Query().Get("label")); t != nil {
			found = t.state
		}
		reply(w, object{"msg": "success", "code": 0, "data": found, "count": 0})
	}
}
