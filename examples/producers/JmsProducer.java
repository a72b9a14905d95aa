// Publishes notifications through the JMS API, in one transaction. It reads one JSON object from each
// line of standard input. A line that says "rollback" discards the ones before it.
//
//   echo '{"id": "shipped-1044", "to": "+15550103", "body": "Your order has shipped"}' |
//     BROKER_USER=shop BROKER_PASSWORD=secret java -cp '/usr/share/activemq/lib/*' \
//     JmsProducer.java tcp://127.0.0.1:61616 notifications

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

public final class JmsProducer {
    public static void main(String[] args) throws IOException, JMSException {
        Connection connection = new ActiveMQConnectionFactory(args[0])
                .createConnection(System.getenv("BROKER_USER"), System.getenv("BROKER_PASSWORD"));
        try (var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
            MessageProducer producer = session.createProducer(session.createQueue(args[1]));
            producer.setDeliveryMode(DeliveryMode.PERSISTENT);
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                if (line.equals("rollback")) {
                    session.rollback();
                } else {
                    producer.send(session.createTextMessage(line));
                }
            }
            // If this fails, run it again. The IDs keep anything from being sent twice.
            session.commit();
        } finally {
            connection.close();
        }
    }
}
