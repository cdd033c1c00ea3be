package invoice_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/gpuwright/gpuwright/internal/advice/invoice"
)

const (
	header = "ChargePeriodStart,ChargePeriodEnd,ChargeCategory,ServiceCategory,BillingCurrency,BilledCost,EffectiveCost,ResourceId,ResourceName\n"
	bill   = header + `2026-09-01T00:00:00Z,2026-09-02T00:00:00Z,Usage,Compute,USD,0,1200.5,i-1,Node-A
2026-09-30T00:00:00Z,2026-10-01T00:00:00Z,Usage,Compute,USD,0,100,i-1,node-a
2026-09-02T00:00:00Z,2026-09-03T00:00:00Z,Usage,Compute,USD,0,50.25,projects/p/instances/node-b,NULL
2026-09-02T00:00:00Z,2026-09-03T00:00:00Z,Usage,Compute,USD,0,-0.75,,
2026-09-02T00:00:00Z,2026-09-03T00:00:00Z,Usage,Storage,USD,7,7,vol-1,
2026-09-01T00:00:00Z,2027-09-01T00:00:00Z,Purchase,Compute,USD,9000,0,,
2026-09-01T00:00:00Z,2026-10-01T00:00:00Z,Tax,Compute,USD,3,3,,
`
)

var september = time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)

func charge(start, end, currency string) string {
	return fmt.Sprintf("\"%s\",\"%s\",Usage,Compute,%s,0,100,,\n", start, end, currency)
}

func compressed(t *testing.T, text string) string {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	want := invoice.Invoice{
		Month: september, Total: 1350, Other: 10, Currency: "USD", ByResource: map[string]float64{"node-a": 1300.5, "node-b": 50.25},
		Basis: "EffectiveCost of compute usage in 2026-09, from 4 of the file's rows",
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(bill, ",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":           bill,
		"gzip":            compressed(t, bill),
		"byte-order mark": "\ufeff" + bill,
		"UTF-16 and tabs": utf16,
		"decimal commas":  strings.NewReplacer(",", ";", ".", ",").Replace(bill),
		"lower case":      strings.ToLower(bill),
		"title and gaps":  "September\n\n" + strings.ReplaceAll(bill, "\n", "\r\n,,,,,,,,\r\n"),
		"currency signs":  strings.NewReplacer("1200.5", `"$1,200.50"`, "-0.75", "($0.75)").Replace(bill),
		"parts joined":    strings.Replace(bill, "node-a\n", "node-a\n"+header, 1),
	} {
		got, err := invoice.Read(strings.NewReader(text), time.Time{})
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestSpellingsOfDates(t *testing.T) {
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05.000Z", "2006-01-02T15:04Z", "2006-01-02T15:04:05-0700", time.DateTime, time.DateOnly,
		"2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05-07", "2006/01/02", "02.01.2006 15:04", "2-Jan-06", "Jan 2, 2006",
		"1/2/2006 15:04", "1/2/06 3:04\u202fPM", "1/2/2006 3:04:05 pm", "02/01/2006 15:04",
	} {
		// Only the last row tells the day from the month.
		text := header
		for _, day := range []int{1, 20} {
			text += charge(september.AddDate(0, 0, day).Format(layout), september.AddDate(0, 0, day+1).Format(layout), "USD")
		}
		if got, err := invoice.Read(strings.NewReader(text), time.Time{}); err != nil || got.Total != 200 || !got.Month.Equal(september) {
			t.Errorf("%s gave %+v and %v", layout, got, err)
		}
	}
}

func TestOneMonthOfSeveral(t *testing.T) {
	text := header + charge("2026-08-10", "2026-08-11", "EUR") + charge("2026-09-30", "2026-10-04", "USD") +
		charge("2026-10-01T00:00:00+02:00", "2026-10-01T01:00:00+02:00", "USD") + charge("2026-09-05", "", "USD")
	got, err := invoice.Read(strings.NewReader(text), september)
	if err != nil || got.Total != 225 || !strings.Contains(got.Basis, "1 of them for the share of time") {
		t.Errorf("got %+v and %v, want 225", got, err)
	}
}

func TestBilledCostStandsIn(t *testing.T) {
	got, err := invoice.Read(strings.NewReader(strings.Replace(bill, "BilledCost,EffectiveCost", "ListCost,BilledCost", 1)), september)
	if err != nil || got.Total != 1350 || !strings.HasPrefix(got.Basis, "BilledCost") {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestRefusedFiles(t *testing.T) {
	packed := compressed(t, bill)
	for _, c := range []struct {
		text  string
		month time.Time
		want  string
	}{
		{text: "lineItem/UsageStartDate,lineItem/UnblendedCost\n", want: "no header with the column ChargePeriodStart"},
		{text: "PAR1\x15\x00", want: "not text"},
		{text: header, want: "no charges below its header"},
		{text: strings.Replace(bill, "ServiceCategory", "Service", 1), want: "no column ServiceCategory"},
		{text: strings.ReplaceAll(bill, "Compute", "Databases"), want: "no charge in 2026-09 has ChargeCategory Usage and ServiceCategory Compute"},
		{text: strings.ReplaceAll(bill, "USD", "EUR"), want: "are in EUR; convert them"},
		{text: bill + charge("2026-09-01", "", "EUR"), want: "mix EUR and USD"},
		{text: bill + charge("2026-10-01", "", "USD"), want: "has charges in 2026-09, 2026-10; choose one month"},
		{text: bill, month: september.AddDate(0, -1, 0), want: "no charges in 2026-08, only in 2026-09"},
		{text: strings.Replace(bill, "Usage", "Usage.", 1), want: `line 2: ChargeCategory "Usage." is not one of FOCUS`},
		{text: bill + "Total,,,,,9010,1360,,\n", want: "remove a row that is no charge"},
		{text: strings.Replace(bill, "1200.5", "", 1), want: `line 2: EffectiveCost "" is not a number`},
		{text: strings.Replace(bill, "1200.5", "1e300", 1), want: "is too large"},
		{text: bill[:len(bill)-20], want: "if the file was cut short"},
		{text: packed[:len(packed)-20], want: "cut short or damaged"},
		{text: header + charge("46266", "", "USD"), want: `line 2: ChargePeriodStart "46266" is not a date`},
		{text: header + charge("2026-09-02", "2026-09-01", "USD"), want: "is before the start"},
		{text: header + charge("9/1/2026", "9/2/2026", "USD"), want: "may have the day or the month first"},
		{text: header + charge("9/20/2026", "", "USD") + charge("20/9/2026", "", "USD"), want: "not in the order of those above it"},
	} {
		if _, err := invoice.Read(strings.NewReader(c.text), c.month); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func BenchmarkRefusalOfEndlessResources(b *testing.B) {
	for b.Loop() {
		if _, err := invoice.Read(endlessResources(b), time.Time{}); err == nil || !strings.Contains(err.Error(), "more than 3000000 resources") {
			b.Errorf("got %v", err)
		}
	}
}

func endlessResources(b *testing.B) io.Reader {
	file, export := io.Pipe()
	b.Cleanup(func() { _ = file.Close() })
	go func() {
		rows := bufio.NewWriter(export)
		// This date rules out the reading with the day first, which halves the work.
		_, err := rows.WriteString(header + charge("9/20/2026", "", "USD"))
		for id := 0; err == nil; id++ {
			_, err = fmt.Fprintf(rows, "2026-09-01T00:00:00Z,,Usage,Compute,USD,0,1,i-%d,\n", id)
		}
	}()
	return file
}

func TestTypedTotals(t *testing.T) {
	for text, want := range map[string]float64{"12345.67": 12345.67, "$12,345": 12345, "12.345,67": 12345.67, "12 345 USD": 12345, "0": 0} {
		if got, err := invoice.ParseTotal(text); err != nil || got.Total != want {
			t.Errorf("%q gave %v and %v, want %v", text, got.Total, err, want)
		}
	}
	for text, want := range map[string]string{"12.345": "thousands separator", "-5": "negative", "€100": "convert it", "bill.csv": "not a number"} {
		if _, err := invoice.ParseTotal(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
