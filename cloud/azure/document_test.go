package azure

import "testing"

var mergeCases = [][3]string{
	{`{"a":1,"b":{"c":2,"d":3}}`, `{"a":null,"b":{"c":4},"e":{"f":null}}`, `{"b":{"c":4,"d":3},"e":{}}`},
	{`{"a":[1,2],"b":{"c":1},"d":5}`, `{"a":[3,null],"b":7,"d":{"e":1}}`, `{"a":[3,null],"b":7,"d":{"e":1}}`},
	{`{"a":[{"name":"x","v":1,"w":1},{"name":"y"}]}`, `{"a":[{"name":"z"},{"name":"x","v":2}]}`, `{"a":[{"name":"x","v":2,"w":1},{"name":"y"},{"name":"z"}]}`},
	{`{"a":[{"name":"x","v":1,"w":1}]}`, `{"a":[{"name":"X","v":null}]}`, `{"a":[{"name":"X","w":1}]}`},
	{`{"a":[{"name":"x"}]}`, `{"a":[]}`, `{"a":[]}`},
	{`{"a":[{"name":"x"}]}`, `{"a":[{"lun":1}]}`, `{"a":[{"lun":1}]}`},
	{`{"diskSizeGB":1}`, `{"diskSizeGb":2}`, `{"diskSizeGB":2}`},
}

func TestMerge(t *testing.T) {
	for _, test := range mergeCases {
		doc := must(parseDocument([]byte(test[0])))
		doc.merge(must(parseDocument([]byte(test[1]))))
		equalJSON(t, test[1], []byte(toJSON(doc)), test[2])
	}
}
