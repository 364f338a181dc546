import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Reads Avro as a sink connector's converter does, and prints what it gets as Kafka Connect's JSON.
 * Each line of the input is a schema and a value, in base64.
 */
public class AvroToJson {
    public static void main(String[] arguments) throws Exception {
        AvroData avro = new AvroData(100);
        JsonConverter json = new JsonConverter();
        json.configure(Map.of("schemas.enable", "true", "replace.null.with.default", "false"), false);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] parts = line.split(" ");
            Schema schema = new Schema.Parser().parse(new String(Base64.getDecoder().decode(parts[0]), StandardCharsets.UTF_8));
            BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(Base64.getDecoder().decode(parts[1]), null);
            Object value = new GenericDatumReader<>(schema).read(null, decoder);
            if (!decoder.isEnd()) {
                throw new IllegalStateException("bytes are left after a value of " + schema.getFullName());
            }
            SchemaAndValue data = avro.toConnectData(schema, value);
            System.out.write(json.fromConnectData("topic", data.schema(), data.value()));
            System.out.println();
        }
    }
}
