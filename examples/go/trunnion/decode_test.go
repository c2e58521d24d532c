package trunnion

import "testing"

func TestKeysAreExactAtEveryDepth(t *testing.T) {
	type pan struct {
		Size int `json:"size,omitempty"`
	}
	type shelf struct {
		pan
		List   []*pan         `json:"list"`
		ByName map[string]pan `json:"byName"`
		Free   any            `json:"free"`
	}
	var got shelf
	good := `{"size": 1, "list": [{"size": 2}], "byName": {"Wok": {"size": 3}}, "free": {"Size": 4}}`
	if err := decode([]byte(good), &got); err != nil {
		t.Fatal(err)
	}
	if got.Size != 1 || got.List[0].Size != 2 || got.ByName["Wok"].Size != 3 {
		t.Errorf("decoded %+v", got)
	}
	// encoding/json also takes the long s for an s.
	for _, bad := range []string{`{"Size": 1}`, `{"\u017fize": 1}`, `{"list": [{"SIZE": 1}]}`, `{"byName": {"a": {"Size": 1}}}`} {
		if decode([]byte(bad), new(shelf)) == nil {
			t.Errorf("took %s", bad)
		}
	}
}
